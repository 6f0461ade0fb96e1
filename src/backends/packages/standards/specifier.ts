import {
  compareReleases,
  compareVersions,
  isPrerelease,
  parseVersion,
  type Version,
} from './version.js';

/** One clause of a PEP 440 version specifier, such as `>=1.2` or `==2.*`. */
export interface Specifier {
  operator: string;
  version: Version;
  isPrefix: boolean;
}

const CLAUSE = /^(===|==|!=|~=|<=|>=|<|>)\s*(\S+?)(\.\*)?$/;

/** Reads clauses parted by commas. Empty text has none, and so admits every version. */
export function parseSpecifiers(text: string): Specifier[] | undefined {
  const clauses = text.split(',').map((clause) => clause.trim());
  const specifiers = clauses.filter(Boolean).map(parseClause);
  return specifiers.every((specifier) => specifier !== undefined) ? specifiers : undefined;
}

/** The text that {@link parseSpecifiers} would read these from. */
export function formatSpecifiers(specifiers: readonly Specifier[]): string {
  return specifiers
    .map(({ operator, version, isPrefix }) => `${operator}${version.text}${isPrefix ? '.*' : ''}`)
    .join(',');
}

/** Whether a version meets every clause. Whether to take a pre-release is left to the caller. */
export function satisfies(version: Version, specifiers: readonly Specifier[]): boolean {
  return specifiers.every((specifier) => meets(version, specifier));
}

/** Whether a `Requires-Python` admits this Python. As in pip, a malformed one admits any. */
export function admitsPython(requiresPython: string | undefined, python: Version): boolean {
  return satisfies(python, parseSpecifiers(requiresPython ?? '') ?? []);
}

function parseClause(clause: string): Specifier | undefined {
  const [, operator = '', text = '', star] = CLAUSE.exec(clause) ?? [];
  const version = parseVersion(text);
  if (!version) return undefined;

  const { release, post, local } = version;
  const isEquality = operator === '==' || operator === '!=';
  const isPlain = !isPrerelease(version) && post === undefined && local.length === 0;
  if (star && !(isEquality && isPlain)) return undefined;
  if (local.length > 0 && !isEquality && operator !== '===') return undefined;
  if (operator === '~=' && release.length < 2) return undefined;
  return { operator, version, isPrefix: star !== undefined };
}

function meets(given: Version, { operator, version: bound, isPrefix }: Specifier): boolean {
  // A local label counts only where the clause has one too.
  const order = compareVersions(bound.local.length > 0 ? given : { ...given, local: [] }, bound);
  const startsWith = (prefix: number[]) =>
    given.epoch === bound.epoch && prefix.every((part, at) => part === (given.release[at] ?? 0));
  const isEqual = isPrefix ? startsWith(bound.release) : order === 0;

  switch (operator) {
    case '==':
      return isEqual;
    case '!=':
      return !isEqual;
    case '<=':
      return order <= 0;
    case '>=':
      return order >= 0;
    case '~=':
      return order >= 0 && startsWith(bound.release.slice(0, -1));
    case '<':
      // The pre-releases of a version do not count as below it.
      return compareVersions(given, isPrerelease(bound) ? bound : { ...bound, dev: 0 }) < 0;
    case '>':
      return order > 0 && !isPostReleaseOf(bound, given);
    default:
      return given.text.toLowerCase() === bound.text.toLowerCase();
  }
}

function isPostReleaseOf(base: Version, given: Version): boolean {
  if (base.post !== undefined || base.dev !== undefined || given.post === undefined) return false;
  return compareReleases(base, given) === 0 && String(base.pre) === String(given.pre);
}
