/** What a package requires under Pyodide, going by its metadata's environment markers. */

import { valid } from '@renovatebot/pep440';
import { normaliseName } from '../../../core/package-name.js';
import type { Metadata } from '../installed.js';
import {
  admitsPython,
  parseRequirement,
  parseSpecifiers,
  type Requirement,
  satisfies,
} from '../requirements.js';
import type { Pyodide, PyodideBuild } from './pyodide.js';
import type { Dependency } from './resolve.js';

/** The value of each variable that a marker may name, such as `sys_platform` and `extra`. */
type MarkerVariables = ReadonlyMap<string, string>;

const TOKEN = /"[^"]*"|'[^']*'|[<>=!~]+|not\s+in\b|[\w.]+|\S/g;
const OPERATOR = /^(?:===?|[!~]=|[<>]=?|in|not\s+in)$/;

/** What a wheel requires with these extras. It throws the reason if the wheel is of no use. */
export function dependenciesOfWheel(
  metadata: Metadata,
  extras: readonly string[],
  { python, markers }: Pyodide,
): Requirement[] {
  if (!admitsPython(metadata.requiresPython, python)) {
    throw new Error(`It requires Python ${metadata.requiresPython}.`);
  }
  return linesThatApply(metadata, ['', ...extras], markers).map(requirementOf);
}

/**
 * What one of Pyodide's builds requires. The lock's list stands, since Pyodide drops what can't
 * work there. The wheel adds its extras, and the versions to ask of an index.
 */
export function dependenciesOfBuild(
  build: PyodideBuild,
  metadata: Metadata,
  extras: readonly string[],
  markers: MarkerVariables,
): Dependency[] {
  const always = linesThatApply(metadata, [''], markers);
  const declared = always.map(parseRequirement);
  const locked = build.depends.map((name) => ({
    name,
    extras: [],
    specifiers: declared.flatMap((each) => (each?.name === name ? each.specifiers : [])),
    acceptsPyodideBuild: true,
  }));

  const optional = linesThatApply(metadata, extras, markers).filter(
    (line) => !always.includes(line),
  );
  return [...locked, ...optional.map(requirementOf)];
}

function linesThatApply(
  { requiresDist }: Metadata,
  extras: readonly string[],
  markers: MarkerVariables,
): string[] {
  const cases = extras.map((extra) => new Map(markers).set('extra', extra));
  return requiresDist.flatMap((line) => {
    const [, requirement = '', marker] = /^([^;]*)(?:;(.*))?$/s.exec(line) ?? [];
    const applies = cases.some((variables) => !marker || evaluateMarker(marker, variables));
    return applies ? [requirement.trim()] : [];
  });
}

function requirementOf(line: string): Requirement {
  const requirement = parseRequirement(line);
  if (requirement) return requirement;
  throw new SyntaxError(`It requires \`${line}\`, which is not a name with versions.`);
}

/** Evaluates a PEP 508 environment marker. It throws a `SyntaxError` if that is malformed. */
export function evaluateMarker(marker: string, variables: MarkerVariables): boolean {
  const tokens = [...(marker.match(TOKEN) ?? [])];
  const malformed = () => new SyntaxError(`The marker \`${marker.trim()}\` is malformed.`);
  const accept = (token: string) => tokens[0] === token && tokens.shift() !== undefined;

  // Both sides are always evaluated, since that is what consumes their tokens.
  function disjunction(): boolean {
    const terms = [conjunction()];
    while (accept('or')) terms.push(conjunction());
    return terms.includes(true);
  }

  function conjunction(): boolean {
    const terms = [term()];
    while (accept('and')) terms.push(term());
    return !terms.includes(false);
  }

  function term(): boolean {
    if (accept('(')) {
      const value = disjunction();
      if (!accept(')')) throw malformed();
      return value;
    }

    const [left = '', operator = '', right = ''] = tokens.splice(0, 3);
    if (!OPERATOR.test(operator)) throw malformed();
    const spell = left === 'extra' || right === 'extra' ? normaliseName : String;
    return compare(spell(operand(left)), operator, spell(operand(right)));
  }

  function operand(token: string): string {
    // Old wheels write `sys.platform`.
    const value = /^(["']).*\1$/s.test(token)
      ? token.slice(1, -1)
      : variables.get(token.replace('.', '_'));
    if (value === undefined) throw malformed();
    return value;
  }

  const value = disjunction();
  if (tokens.length > 0) throw malformed();
  return value;
}

function compare(left: string, operator: string, right: string): boolean {
  if (operator.endsWith('in')) return right.includes(left) === (operator === 'in');

  const specifiers = parseSpecifiers(operator + right);
  if (valid(left) && specifiers) return satisfies(left, specifiers);

  // Text that is no version has no order, only equality.
  if (operator === '!=') return left !== right;
  return operator.endsWith('=') && left === right;
}
