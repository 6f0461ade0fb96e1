/** Listing a project's files on a Python package index, and choosing among its wheels. */

import { unescape as unescapeUrl } from 'node:querystring';
import { compare, valid } from '@renovatebot/pep440';
import { Parser } from 'htmlparser2';
import * as z from 'zod';
import {
  hostOf,
  RefusalError,
  type RemoteFile,
  type Resource,
  readText,
} from '../../core/download.js';
import { messageOf } from '../../core/errors.js';
import { normaliseName } from '../../core/package-name.js';
import { withoutCredentials } from './pip-settings.js';
import { admitsPython } from './requirements.js';

/** The most that one downloaded archive may hold. */
export const MAX_DOWNLOAD_BYTES = 500_000_000;

/** What to do when an index is out of reach. */
export const NETWORK_ADVICE = 'Check the network, or set PIP_INDEX_URL to an index in reach.';

/** What to do when no index has a package. */
export const SPELLING_ADVICE = 'Check the spelling: it can differ from the name that is imported.';

/** A file on an index, with the credentials that it needs. */
export interface IndexFile extends RemoteFile {
  requiresPython: string | undefined;
  isYanked: boolean;
}

/** A wheel on an index. */
export type IndexWheel = IndexFile & { version: string };

/** A file as a project's page lists it. */
type ListedFile = Pick<IndexFile, 'name' | 'sha256' | 'requiresPython' | 'isYanked'> & { url: URL };

const ACCEPT =
  'application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1';

const WHEEL_NAME = /^([\w.]+)-([\w.!+]+)(?:-(\d+)[\w.]*)?-([\w.]+)-([\w.]+)-([\w.]+)\.whl$/;

const jsonPage = z.object({
  files: z.array(
    z.object({
      filename: z.string(),
      url: z.string(),
      hashes: z.object({ sha256: z.string().optional() }).optional(),
      'requires-python': z.string().nullish(),
      yanked: z.union([z.boolean(), z.string()]).nullish(),
    }),
  ),
});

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
  target: { python: string; tags: readonly string[] },
): IndexWheel[] {
  const ranked = files.flatMap((file) => {
    const wheel = parseWheelName(file.name);
    if (wheel?.name !== name || !admitsPython(file.requiresPython, target.python)) return [];

    const rank = target.tags.findIndex((tag) => wheel.tags.includes(tag));
    return rank < 0 ? [] : [{ file, rank, ...wheel }];
  });

  ranked.sort(
    (a, b) =>
      compare(b.version, a.version) ||
      Number(a.file.isYanked) - Number(b.file.isYanked) ||
      a.rank - b.rank ||
      b.build - a.build,
  );
  return ranked
    .filter(({ version }, at) => version !== ranked[at - 1]?.version)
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
  const request = { ...page, headers: { ...page.headers, accept: ACCEPT } };
  const answer = await readText(request, signal).catch((cause: unknown) => {
    if (cause instanceof RefusalError && cause.status === 404) return undefined;
    throw new Error(`${messageOf(cause)} ${NETWORK_ADVICE}`, { cause });
  });
  if (!answer) return [];

  const size = { atMost: MAX_DOWNLOAD_BYTES };
  try {
    return parseProjectPage(answer.text, answer.url)
      .filter(({ url }) => isHttp(url.href))
      .map((file) => ({ ...file, ...authorised(file.url, home), size }));
  } catch (cause) {
    throw new Error(`${hostOf(page)} did not answer with a list of ${name}'s files.`, { cause });
  }
}

/** A resource with credentials moved to a header: its own, or those of `home` on the same origin. */
export function authorised(url: URL, home: URL = url): Resource {
  const hasOwn = url.username !== '' || url.password !== '';
  const { username, password } = !hasOwn && url.origin === home.origin ? home : url;
  const basic = Buffer.from(unescapeUrl(`${username}:${password}`)).toString('base64');

  return {
    url: `${url.origin}${url.pathname}${url.search}`,
    headers: username || password ? { authorization: `Basic ${basic}` } : {},
    deniedHint: 'it is blocked, or the credentials in its URL are missing or wrong',
  };
}

function isHttp(address: string): boolean {
  return /^https?:/i.test(address) && URL.canParse(address);
}

/** Reads a project's page of the simple API, as JSON (PEP 691) or as HTML (PEP 503). */
export function parseProjectPage(text: string, pageUrl: string): ListedFile[] {
  // Mirrors made of static files label both forms wrongly, so the text decides.
  if (!text.trimStart().startsWith('{')) return fromHtml(text, pageUrl);

  return jsonPage
    .parse(JSON.parse(text))
    .files.filter(({ url }) => URL.canParse(url, pageUrl))
    .map((file) => ({
      name: file.filename,
      url: new URL(file.url, pageUrl),
      sha256: file.hashes?.sha256?.toLowerCase(),
      requiresPython: file['requires-python'] ?? undefined,
      isYanked: Boolean(file.yanked),
    }));
}

function fromHtml(text: string, pageUrl: string): ListedFile[] {
  const files: ListedFile[] = [];
  let base = pageUrl;

  const parser = new Parser({
    onopentag(tag, { href, 'data-requires-python': requiresPython, 'data-yanked': yanked }) {
      if (href === undefined || !URL.canParse(href, base)) return;
      const url = new URL(href, base);
      if (tag === 'base') base = url.href;
      if (tag !== 'a') return;

      const name = unescapeUrl(url.pathname.slice(url.pathname.lastIndexOf('/') + 1));
      const sha256 = new URLSearchParams(url.hash.slice(1)).get('sha256')?.toLowerCase();
      files.push({ name, url, sha256, requiresPython, isYanked: yanked !== undefined });
    },
  });
  parser.end(text);
  return files;
}

/** Reads a wheel's file name, which then holds no path separator. A tag is `python-abi-platform`. */
export function parseWheelName(fileName: string) {
  const [, name = '', version = '', build = -1, ...sets] = WHEEL_NAME.exec(fileName) ?? [];
  if (!valid(version)) return undefined;

  const [pythons = [], abis = [], platforms = []] = sets.map((set) => set.split('.'));
  const tags = pythons.flatMap((python) =>
    abis.flatMap((abi) => platforms.map((platform) => `${python}-${abi}-${platform}`)),
  );
  return { name: normaliseName(name), version, build: Number(build), tags };
}

/** The tags that a CPython 3 on `platforms` can run, best first. Pure wheels come last. */
export function supportedTags(python: string, platforms: readonly string[]): string[] {
  const minor = Number(python.split('.')[1]);
  const minors = Array.from({ length: minor + 1 }, (_, age) => minor - age);
  const compiled = [`cp3${minor}-cp3${minor}`, ...minors.map((each) => `cp3${each}-abi3`)];
  const pure = [`cp3${minor}-none`, 'py3-none', ...minors.map((each) => `py3${each}-none`)];

  return [
    ...platforms.flatMap((platform) => [...compiled, ...pure].map((tag) => `${tag}-${platform}`)),
    ...pure.map((tag) => `${tag}-any`),
  ];
}
