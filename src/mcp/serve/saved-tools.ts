/** A registry's tools, as `codewright mcp` offers them. */
import { messageOf } from '../../core/errors.js';
import { toIdentifier } from '../../tools/python-syntax.js';
import type { PythonTool } from '../../tools/python-tool.js';
import type { Tool } from '../../tools/tool.js';
import { inGroup } from '../../tools/tool-groups.js';
import { lackedAmong } from '../../toolsmith/library.js';
import { catalogueOf, type Registry } from '../../toolsmith/registry/registry.js';

/** The active version of each that can run beside these host tools. */
export function loadSavedTools(
  registry: Registry,
  beside: { hostTools: readonly Tool[]; reserved: string[]; onLeftOut(message: string): void },
): PythonTool[] {
  const catalogue = catalogueOf(registry);
  const hostNames = beside.hostTools.map(({ name }) => toIdentifier(name));

  return catalogue.folder.names().flatMap((name) => {
    try {
      if (!catalogue.find(name)) return [];
      if ([...hostNames, ...beside.reserved].includes(name)) throw new Error('Its name is taken.');
      const tool = catalogue.load(name);
      const missing = lackedAmong(beside.hostTools, tool.uses);
      if (missing.length > 0) {
        throw new Error(`It calls ${missing.join(' and ')}. Give that with --tools.`);
      }
      return inGroup('saved', tool);
    } catch (error) {
      beside.onLeftOut(`The saved tool ${name} is left out. ${messageOf(error)}`);
      return [];
    }
  });
}
