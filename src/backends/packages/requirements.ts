/** Python's requirements and version specifiers (PEP 508 and PEP 440). A version is its text. */

import { compare, explain, valid, validRange } from '@renovatebot/pep440';
import { CodewrightError } from '../../core/errors.js';
import { normaliseName } from '../../core/package-name.js';
import { withoutCredentials } from './pip-settings.js';

/** A package by name, as in `pandas[excel]>=2`. Its name and extras are normalised. */
export interface Requirement {
  name: string;
  extras: string[];
  specifiers: Specifier[];
}

/** One clause about a version, such as `>=1.2` or `==2.*`. */
interface Specifier {
  operator: string;
  version: string;
  isPrefix: boolean;
}

const NAME = /^[a-z\d](?:[\w.-]*[a-z\d])?$/i;
const REQUIREMENT = /^([\w.-]+)\s*(?:\[([^\]]*)\])?\s*(?:\(([^)]*)\)|([<>=!~].*))?$/;
const CLAUSE = /^(===|==|!=|~=|<=|>=|<|>)\s*(\S+?)(\.\*)?$/;

// Such text can be a valid name or version, but pip and uv would look for a file.
const ARCHIVE = /\.(?:whl|zip|tar|t[gbxl]z|gz|bz2|xz|lz|lzma|zst)\s*(?:\[|$)/i;

/** Reads the `packages` option. What passes can be taken for no URL, path or flag. */
export function parseRequested(requirements: readonly string[]): Requirement[] {
  return requirements.map((text) => {
    const requirement = ARCHIVE.test(text) ? undefined : parseRequirement(text);
    if (requirement) return requirement;

    throw new CodewrightError(
      'invalid-option',
      `packages: ${JSON.stringify(withoutCredentials(text))} is not a package name with optional ` +
        'extras and versions, such as "pandas" or "pandas[excel]>=2,<4". ' +
        'URLs, paths, markers and installer options are not accepted.',
    );
  });
}

/** The entries of the `packages` option that these versions, by package name, do not meet. */
export function missingPackages(
  wanted: readonly string[],
  versions: Record<string, string>,
): string[] {
  const present = new Map(
    Object.entries(versions).map(([name, version]) => [normaliseName(name), version]),
  );
  const isMet = ({ name, specifiers }: Requirement) => {
    const version = present.get(name);
    // A version that can't be read gets the benefit of the doubt.
    return version !== undefined && (!valid(version) || satisfies(version, specifiers));
  };
  return parseRequested(wanted)
    .filter((requirement) => !isMet(requirement))
    .map(formatRequirement);
}

/** Reads a requirement that has no URL and no marker. */
export function parseRequirement(text: string): Requirement | undefined {
  const [, name = '', list = '', bracketed, bare] = REQUIREMENT.exec(text.trim()) ?? [];
  const extras = list.trim() ? list.split(',').map((extra) => extra.trim()) : [];
  const specifiers = parseSpecifiers(bracketed ?? bare ?? '');
  if (!specifiers || ![name, ...extras].every((word) => NAME.test(word))) return undefined;

  return {
    name: normaliseName(name),
    extras: [...new Set(extras.map(normaliseName))].sort(),
    specifiers,
  };
}

/** The text of a requirement, with no spaces. */
export function formatRequirement({ name, extras, specifiers }: Requirement): string {
  const clauses = specifiers.map(
    ({ operator, version, isPrefix }) => `${operator}${version}${isPrefix ? '.*' : ''}`,
  );
  return `${name}${extras.length > 0 ? `[${extras.join(',')}]` : ''}${clauses.join(',')}`;
}

/** Reads clauses parted by commas. Empty text has none, and so admits every version. */
export function parseSpecifiers(text: string): Specifier[] | undefined {
  const specifiers: Specifier[] = [];
  for (const clause of text.split(',').filter((each) => each.trim())) {
    const [, operator = '', version = '', star] = CLAUSE.exec(clause.trim()) ?? [];
    // `validRange` alone lets any text follow `===`, even a path, and `.*` follow a pre-release.
    const parts = validRange(clause) && explain(version);
    if (!parts) return undefined;
    if (star && (operator === '===' || parts.public !== parts.base_version)) return undefined;
    specifiers.push({ operator, version, isPrefix: star !== undefined });
  }
  return specifiers;
}

/** Whether a `Requires-Python` admits this Python. As in pip, a malformed one admits any. */
export function admitsPython(requiresPython: string | undefined, python: string): boolean {
  return satisfies(python, parseSpecifiers(requiresPython ?? '') ?? []);
}

/** Whether a version is an alpha, a beta, a release candidate or a development release. */
export function isPrerelease(version: string): boolean {
  return partsOf(version).is_prerelease;
}

/**
 * Whether a version meets every clause. Whether to take a pre-release is left to the caller.
 * The library's own `satisfies` departs from PEP 440: it refuses 1.0 for `>1.0rc1`, for one.
 */
export function satisfies(version: string, specifiers: readonly Specifier[]): boolean {
  return specifiers.every((specifier) => meets(version, specifier));
}

function meets(version: string, specifier: Specifier): boolean {
  const given = partsOf(version);
  const bound = partsOf(specifier.version);
  // A local label counts only where the clause has one too.
  const order = compare(bound.local ? version : given.public, specifier.version);
  const startsWith = (prefix: number[]) =>
    given.epoch === bound.epoch && prefix.every((part, at) => part === (given.release[at] ?? 0));
  const isEqual = specifier.isPrefix ? startsWith(bound.release) : order === 0;

  switch (specifier.operator) {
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
      return bound.is_prerelease ? order < 0 : compare(version, `${bound.public}.dev0`) < 0;
    case '>':
      // Nor do its post-releases count as above it.
      if (bound.is_postrelease || bound.is_devrelease) return order > 0;
      return compare(version, `${bound.public}.post${Number.MAX_SAFE_INTEGER}`) > 0;
    default:
      return version.toLowerCase() === specifier.version.toLowerCase();
  }
}

function partsOf(version: string) {
  const parts = explain(version);
  if (!parts) throw new SyntaxError(`${version} is not a version.`);
  return parts;
}
