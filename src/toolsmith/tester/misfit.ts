import { isRecord } from '../../core/values.js';
import { toIdentifier } from '../../tools/python-syntax.js';
import type { PythonTool } from '../../tools/python-tool.js';
import type { Tool } from '../../tools/tool.js';
import type { TestCase } from './test-case.js';

/** Why a case would not test what it seems to: it names a parameter or a host tool wrongly. */
export function misfitOf(
  { input: plain, literals, mocks = {}, script }: TestCase,
  tool: PythonTool,
  hostTools: readonly Tool[],
): string | undefined {
  const hostNames = hostTools.map(({ name }) => toIdentifier(name));
  const stray = Object.keys(mocks).find((name) => !hostNames.includes(name));
  if (stray !== undefined) {
    return `it mocks ${stray}, which is no host tool. There are: ${hostNames.join(', ') || 'none'}`;
  }
  if (script) return undefined;

  const input = { ...plain, ...literals };
  const { properties, required } = tool.input;
  const parameters = Object.keys(isRecord(properties) ? properties : {});
  const unknown = Object.keys(input).find((name) => !parameters.includes(name));
  if (unknown !== undefined) return `${tool.signature} has no parameter ${unknown}`;
  const missing = parameters.find(
    (name) =>
      Array.isArray(required) &&
      required.includes(name) &&
      !(Object.hasOwn(input, name) && input[name] !== undefined),
  );
  return missing && `${tool.signature} needs ${missing}`;
}
