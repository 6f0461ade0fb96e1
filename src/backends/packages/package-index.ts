import type { RemoteFile } from '../../core/download.js';
import { hostOf, RefusalError, readText } from '../../core/download.js';
import { messageOf } from '../../core/errors.js';
import { authorised, withoutCredentials } from './credentials.js';
import { type ListedFile, parseProjectPage } from './standards/project-page.js';
import { admitsPython } from './standards/specifier.js';
import { compareVersions, type Version } from './standards/version.js';
import { parseWheelName } from './standards/wheel-name.js';

/** The most that one downloaded archive may hold. */
export const MAX_DOWNLOAD_BYTES = 500_000_000;

/** What to do when an index is out of reach. */
export const NETWORK_ADVICE = 'Check the network, or set PIP_INDEX_URL to an index in reach.';

/** What to do when no index has a package. */
export const SPELLING_ADVICE = 'Check the spelling: it can differ from the name that is imported.';

/** A file on an index, with the credentials that it needs. */
export interface IndexFile extends RemoteFile, Pick<ListedFile, 'requiresPython' | 'isYanked'> {}

/** A wheel on an index. */
export interface IndexWheel extends IndexFile {
  version: Version;
}

const ACCEPT =
  'application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1';

/** A project's files on all the indexes. There are none if its name is unknown. */
export async function listProject(
  name: string,
  indexUrls: readonly string[],
  signal: AbortSignal,
): Promise<IndexFile[]> {
  const files: IndexFile[][] = [];
  for (const indexUrl of indexUrls) files.push(await listOn(indexUrl, name, signal));
  return files.flat();
}

/** The best wheel of each version that runs on `target`, newest first. `tags` are best first. */
export function usableWheels(
  name: string,
  files: readonly IndexFile[],
  target: { python: Version; tags: readonly string[] },
): IndexWheel[] {
  const ranked = files.flatMap((file) => {
    const wheel = parseWheelName(file.name);
    if (wheel?.name !== name || !admitsPython(file.requiresPython, target.python)) return [];

    const rank = target.tags.findIndex((tag) => wheel.tags.includes(tag));
    return rank < 0 ? [] : [{ file, rank, ...wheel }];
  });

  ranked.sort(
    (a, b) =>
      compareVersions(b.version, a.version) ||
      Number(a.file.isYanked) - Number(b.file.isYanked) ||
      a.rank - b.rank ||
      b.build - a.build,
  );
  return ranked
    .filter(({ version }, at) => version.text !== ranked[at - 1]?.version.text)
    .map(({ file, version }) => ({ ...file, version }));
}

/** Says that no index has a project, and what to do. */
export function unknownProject(name: string, indexUrls: readonly string[]): string {
  const where = indexUrls.map(withoutCredentials).join(' or ') || 'any index (no-index is set)';
  return `No package named ${name} is on ${where}. ${SPELLING_ADVICE}`;
}

async function listOn(indexUrl: string, name: string, signal: AbortSignal): Promise<IndexFile[]> {
  const address = `${indexUrl.replace(/\/+$/, '')}/${name}/`;
  if (!isHttp(address)) {
    throw new Error(`The index ${withoutCredentials(indexUrl)} is not an http or https URL.`);
  }

  const home = new URL(address);
  const page = authorised(home);
  let answer: { text: string; url: string };
  try {
    answer = await readText({ ...page, headers: { ...page.headers, accept: ACCEPT } }, signal);
  } catch (cause) {
    if (cause instanceof RefusalError && cause.status === 404) return [];
    throw new Error(`${messageOf(cause)} ${NETWORK_ADVICE}`, { cause });
  }

  try {
    return parseProjectPage(answer.text, answer.url)
      .filter(({ url }) => isHttp(url.href))
      .map(({ url, fileName, ...facts }) => ({
        ...facts,
        ...authorised(url, home),
        name: fileName,
        size: { atMost: MAX_DOWNLOAD_BYTES },
      }));
  } catch (cause) {
    throw new Error(`${hostOf(page)} did not answer with a list of ${name}'s files.`, { cause });
  }
}

function isHttp(address: string): boolean {
  return /^https?:/i.test(address) && URL.canParse(address);
}
