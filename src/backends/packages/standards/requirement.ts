import { formatSpecifiers, parseSpecifiers, type Specifier } from './specifier.js';

/** A package by name, as in `pandas[excel]>=2`. Its name and extras are normalised. */
export interface Requirement {
  name: string;
  extras: string[];
  specifiers: Specifier[];
}

const NAME = /^[a-z\d](?:[\w.-]*[a-z\d])?$/i;
const REQUIREMENT = /^([\w.-]+)\s*(?:\[([^\]]*)\])?\s*(?:\(([^)]*)\)|([<>=!~].*))?$/;

/** The one spelling of a package's or an extra's name, by PEP 503. */
export function normaliseName(name: string): string {
  return name.toLowerCase().replace(/[-_.]+/g, '-');
}

/** Reads a PEP 508 requirement that has no URL and no marker. */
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
  return `${name}${extras.length > 0 ? `[${extras.join(',')}]` : ''}${formatSpecifiers(specifiers)}`;
}
