import { messageOf } from '../../../core/errors.js';
import { clip, printable } from '../../../core/text.js';
import { withoutCredentials } from '../credentials.js';
import { listProject, NETWORK_ADVICE, SPELLING_ADVICE, unknownProject } from '../package-index.js';
import { indexUrlsOf } from '../pip-settings.js';
import { normaliseName } from '../standards/requirement.js';
import type { InstallTask } from './task.js';

const MAX_QUOTED_CHARS = 1500;

const NO_WHEEL =
  'No wheel fits this Python and the versions asked for, and source packages are never built. ' +
  'Ask for another version, or choose another Python.';

/** What pip or uv may print, and what it means. The first match counts. */
const CAUSES: readonly (readonly [RegExp, string])[] = [
  [
    /No space left on device|Disk quota exceeded/,
    'The disk is full. Free some space, or set CODEWRIGHT_CACHE to another folder.',
  ],
  [
    /DO NOT MATCH THE HASHES|Hash mismatch/,
    'A download does not match its checksum. Try again, and check any mirror in between.',
  ],
  [
    /401 Unauthorized|403 Forbidden|error 40[13]/,
    'The index refused the request. Check the credentials in its URL.',
  ],
  [
    /Retry\(total=0|Max retries exceeded|Failed to fetch|error sending request/,
    `The index can't be reached. ${NETWORK_ADVICE}`,
  ],
  [
    /not found in the package registry/,
    `The index has no package of that name. ${SPELLING_ADVICE}`,
  ],
  [
    /no-builds|URL dependenc|Building source distributions/,
    'A package depends on a URL that is not a wheel of the index. Ask for another version of it.',
  ],
  [/no usable wheels|no wheels|no version of|is available|requires a different Python/, NO_WHEEL],
  [
    /ResolutionImpossible|No solution found/,
    'The versions asked for conflict. Loosen or drop one of them.',
  ],
];

/** Turns a failed installer's output into an error that names the cause, then quotes it. */
export async function explainFailure(
  installer: string,
  output: string,
  task: InstallTask,
  signal: AbortSignal,
): Promise<Error> {
  // uv wraps its lines.
  const text = output.replace(/\s+/g, ' ');
  const [, unmatched] = /No matching distribution found for ([\w.-]+)/.exec(text) ?? [];
  const cause =
    CAUSES.find(([pattern]) => pattern.test(text))?.[1] ??
    (unmatched && (await whyUnmatched(normaliseName(unmatched), task, signal)));

  const quoted = clip(printable(withoutCredentials(output.trim())), MAX_QUOTED_CHARS);
  return new Error(`${cause ?? `${installer} failed.`}\n\n${installer} said:\n${quoted}`);
}

/** pip says the same of an unknown name, a missing wheel and a refusal, so the index is asked. */
async function whyUnmatched(name: string, task: InstallTask, signal: AbortSignal): Promise<string> {
  const indexUrls = indexUrlsOf(task.settings);
  try {
    const files = await listProject(name, indexUrls, signal);
    return files.length > 0 ? NO_WHEEL : unknownProject(name, indexUrls);
  } catch (error) {
    return `pip found no wheel of ${name}. ${messageOf(error)}`;
  }
}
