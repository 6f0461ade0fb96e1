import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type RequestListener } from 'node:http';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { strToU8, zipSync } from 'fflate';
import { onTestFinished, type TestContext, vi } from 'vitest';
import { normaliseName } from '../../src/core/package-name.js';
import { scratchFolder } from './scratch.js';

/** A wheel or another archive, and what an index says of it. */
export interface Distribution {
  name: string;
  version: string;
  fileName: string;
  content: Uint8Array;
  sha256: string;
  requiresPython?: string;
  yanked?: boolean;
}

/** How a wheel differs from a pure one that holds a module of its own name. */
export interface WheelOptions {
  tag?: string;
  requires?: string[];
  headers?: string[];
  files?: Record<string, string>;
}

/** Builds a wheel that pip and uv accept. */
export function wheel(name: string, version: string, options: WheelOptions = {}): Distribution {
  const { tag = 'py3-none-any', requires = [], headers = [] } = options;
  const module = name.replaceAll('-', '_');
  const info = `${module}-${version}.dist-info`;
  const metadata = ['Metadata-Version: 2.1', `Name: ${name}`, `Version: ${version}`, ...headers];

  const files = {
    ...(options.files ?? { [`${module}/__init__.py`]: `version = '${version}'\n` }),
    [`${info}/METADATA`]: lines([...metadata, ...requires.map((each) => `Requires-Dist: ${each}`)]),
    [`${info}/WHEEL`]: lines(['Wheel-Version: 1.0', 'Root-Is-Purelib: true', `Tag: ${tag}`]),
  };
  const record = lines([...Object.keys(files), `${info}/RECORD`].map((path) => `${path},,`));
  const fileName = `${module}-${version}-${tag}.whl`;
  return zipped({ name, version, fileName }, { ...files, [`${info}/RECORD`]: record });
}

/** Builds a zip file. */
export function zipped(
  identity: Pick<Distribution, 'name' | 'version' | 'fileName'>,
  files: Record<string, string>,
): Distribution {
  const entries = Object.entries(files).map(([path, text]) => [path, strToU8(text)]);
  const content = zipSync(Object.fromEntries(entries));
  return { ...identity, content, sha256: createHash('sha256').update(content).digest('hex') };
}

/** Answers on loopback until the test ends. */
export async function serve(listener: RequestListener) {
  const requests: IncomingMessage[] = [];
  const server = createServer(listener).on('request', (request) => requests.push(request));
  const close = () => server.close().closeAllConnections();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(close);

  const address = server.address();
  if (typeof address !== 'object' || !address) throw new Error('The server has no port.');
  const paths = () => requests.map(({ url = '' }) => url);
  return { url: `http://127.0.0.1:${address.port}`, requests, paths, close };
}

/** How an index behaves. */
export interface IndexOptions {
  form?: 'json' | 'html';
  /** The `user:password` that it demands. */
  credentials?: string;
  /** Awaited before each file is sent. */
  beforeFile?: () => Promise<unknown> | undefined;
}

/** Serves the simple API at `/simple`, and the files at `/files`. */
export function startIndex(distributions: Distribution[], options: IndexOptions = {}) {
  const { form = 'json', credentials, beforeFile } = options;

  return serve(async ({ url = '', headers }, response) => {
    if (credentials && headers.authorization !== `Basic ${btoa(credentials)}`) {
      return response.writeHead(401, { 'www-authenticate': 'Basic' }).end();
    }

    const file = distributions.find(({ fileName }) => url === `/files/${fileName}`);
    if (file) {
      await beforeFile?.();
      return response.writeHead(200, { 'content-length': file.content.length }).end(file.content);
    }

    const listed = distributions.filter(({ name }) => url === `/simple/${normaliseName(name)}/`);
    if (listed.length === 0) return response.writeHead(404).end();

    const type = form === 'json' ? 'application/vnd.pypi.simple.v1+json' : 'text/html';
    return response.writeHead(200, { 'content-type': type }).end(projectPage(listed, form));
  });
}

/** A project's page, to be served two levels below the root. */
export function projectPage(listed: Distribution[], form: 'json' | 'html'): string {
  if (form === 'json') {
    const files = listed.map(({ fileName, sha256, requiresPython, yanked }) => ({
      filename: fileName,
      url: `../../files/${fileName}`,
      hashes: { sha256 },
      'requires-python': requiresPython,
      yanked,
    }));
    return JSON.stringify({ meta: { 'api-version': '1.0' }, name: listed[0]?.name, files });
  }

  const links = listed.map(({ fileName, sha256, requiresPython, yanked }) => {
    const python = requiresPython?.replaceAll('<', '&lt;').replaceAll('>', '&gt;');
    const data = `${python ? ` data-requires-python="${python}"` : ''}${yanked ? ' data-yanked=""' : ''}`;
    return `<a href="../../files/${fileName}#sha256=${sha256}"${data}>${fileName}</a>`;
  });
  return lines(['<!DOCTYPE html>', '<html><body>', ...links, '</body></html>']);
}

/** Gives the test an empty cache, none of the user's indexes, and no way to Pyodide's CDN. */
export function isolatePackages(): { cache: string } {
  const cache = scratchFolder();
  onTestFinished(() => void vi.unstubAllEnvs());

  const choosesSources = /^(?:PIP|UV)_.*(?:INDEX|LINKS)/;
  for (const name of Object.keys(process.env)) {
    if (choosesSources.test(name)) vi.stubEnv(name, undefined);
  }
  vi.stubEnv('CODEWRIGHT_CACHE', cache);
  vi.stubEnv('CODEWRIGHT_PYODIDE_PACKAGES', scratchFolder());
  vi.stubEnv('PIP_CONFIG_FILE', devNull);
  vi.stubEnv('PIP_NO_CACHE_DIR', '1');
  vi.stubEnv('PIP_RETRIES', '0');
  vi.stubEnv('UV_NO_CONFIG', '1');
  vi.stubEnv('UV_NO_CACHE', '1');
  vi.stubEnv('UV_HTTP_RETRIES', '0');
  return { cache };
}

/** Starts an index, and makes it the only source of packages. */
export async function useIndex(distributions: Distribution[], options?: IndexOptions) {
  const { cache } = isolatePackages();
  const index = await startIndex(distributions, options);
  vi.stubEnv('PIP_INDEX_URL', `${index.url}/simple`);
  return { ...index, cache };
}

/** A folder like Pyodide's, whose lock lists `builds`. It holds their files too. */
export function pyodideWith(builds: (Distribution & { depends?: string[] })[] = []): string {
  const folder = scratchFolder();
  const info = {
    abi_version: '2026_0',
    arch: 'wasm32',
    platform: 'emscripten_5_0_3',
    python: '3.14.2',
  };
  const packages = builds.map(({ name, version, fileName, sha256, content, depends = [] }) => {
    writeFileSync(join(folder, fileName), content);
    const place = fileName.endsWith('.whl') ? 'site' : 'dynlib';
    return [name, { name, version, file_name: fileName, sha256, depends, install_dir: place }];
  });

  const lock = { info, packages: Object.fromEntries(packages) };
  writeFileSync(join(folder, 'pyodide-lock.json'), JSON.stringify(lock));
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ version: '314.0.0' }));
  return folder;
}

/** Skips a test for want of something, or fails it in CI, where nothing may be missing. */
export function skipWithout({ skip }: TestContext, what: string, isThere: boolean): void {
  if (isThere) return;
  if (process.env.CI) throw new Error(`This test needs ${what}.`);
  skip(`needs ${what}`);
}

/** Whether PyPI answers. */
export function reachesPypi(): Promise<boolean> {
  const answer = fetch('https://pypi.org/simple/six/', { signal: AbortSignal.timeout(10_000) });
  return answer.then(({ ok }) => ok).catch(() => false);
}

/** Skips a test, as {@link skipWithout} does, unless PyPI answers. */
export async function skipWithoutPypi(context: TestContext): Promise<void> {
  skipWithout(context, 'PyPI', await reachesPypi());
}

function lines(texts: string[]): string {
  return `${texts.join('\n')}\n`;
}
