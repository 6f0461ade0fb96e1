import { evaluateMarker, type MarkerVariables } from '../standards/marker.js';
import type { Metadata } from '../standards/metadata.js';
import { parseRequirement, type Requirement } from '../standards/requirement.js';
import type { PyodideBuild } from './pyodide.js';
import type { Dependency } from './resolve.js';

/** What a wheel requires with these extras. A line that applies and can't be read is thrown. */
export function dependenciesOfWheel(
  metadata: Metadata,
  extras: readonly string[],
  markers: MarkerVariables,
): Requirement[] {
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
