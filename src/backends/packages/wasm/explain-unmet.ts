import { unknownProject, usableWheels } from '../package-index.js';
import { formatRequirement } from '../standards/requirement.js';
import { satisfies } from '../standards/specifier.js';
import type { Catalogue } from './catalogue.js';
import type { Need } from './resolve.js';

const MAX_VERSIONS_SHOWN = 5;

/** Says why no version of a package meets the needs on it, and what to do. */
export function explainUnmet(needs: readonly Need[], catalogue: Catalogue): string {
  const { pyodide, indexUrls, listings, absentBuilds, rejections } = catalogue;
  const name = needs[0]?.name ?? '';
  const build = pyodide.builds.get(name);
  const files = listings.get(name) ?? [];
  const wanted = needs.map(describeNeed).join(' and ');

  const absence = absentBuilds.get(name);
  if (absence) {
    return (
      `Pyodide's build of ${wanted} is not to be had: ${absence} No wheel on the index can stand ` +
      'in. Set CODEWRIGHT_PYODIDE_PACKAGES to a URL or a folder with the packages of Pyodide ' +
      `${pyodide.version}, or use the native backend.`
    );
  }
  if (!build && files.length === 0) {
    const isDependency = needs.some(({ via }) => via.length > 0);
    return `${unknownProject(name, indexUrls)}${isDependency ? ` Wanted: ${wanted}.` : ''}`;
  }

  const wheels = usableWheels(name, files, pyodide).filter(({ isYanked }) => !isYanked);
  const versions = [...(build ? [build] : []), ...wheels].map(({ version }) => version);
  const canBeMet = ({ specifiers }: Need) => versions.some((each) => satisfies(each, specifiers));
  const rejection = rejections.get(name);
  if (!rejection && needs.length > 1 && needs.every(canBeMet)) {
    return `These requirements conflict: ${wanted}. Loosen or drop one of them.`;
  }

  const shown = [...new Set(versions.map(({ text }) => text))].slice(0, MAX_VERSIONS_SHOWN);
  const detail =
    rejection ?? (shown.length > 0 && `Versions that fit include ${shown.join(', ')}.`);
  return [
    `No wheel of ${wanted} runs on the wasm backend, which takes those for Python`,
    `${pyodide.python.text} that are pure or built for ${pyodide.platform}.`,
    ...(detail ? [detail] : []),
    'The native backend can install other wheels.',
  ].join(' ');
}

function describeNeed(need: Need): string {
  const parent = need.via.at(-1);
  const text = formatRequirement(need);
  return parent ? `${text} (for ${parent.name} ${parent.version.text})` : text;
}
