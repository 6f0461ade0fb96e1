import { normaliseName } from './requirement.js';
import { parseSpecifiers, satisfies } from './specifier.js';
import { parseVersion } from './version.js';

/** The value of each variable that a marker may name, such as `sys_platform` and `extra`. */
export type MarkerVariables = ReadonlyMap<string, string>;

const TOKEN = /"[^"]*"|'[^']*'|[<>=!~]+|not\s+in\b|[\w.]+|\S/g;
const OPERATOR = /^(?:===?|[!~]=|[<>]=?|in|not\s+in)$/;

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

  const version = parseVersion(left);
  const specifiers = parseSpecifiers(operator + right);
  if (version && specifiers) return satisfies(version, specifiers);

  // Text that is no version has no order, only equality.
  if (operator === '!=') return left !== right;
  return operator.endsWith('=') && left === right;
}
