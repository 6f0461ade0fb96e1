import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { expect, onTestFinished, type TestContext, test } from 'vitest';
import { createSandbox } from '../../src/index.js';
import { startModelServer } from '../support/model-server.js';
import { skipWithout, skipWithoutPypi } from '../support/package-index.js';
import { scratchDatabase } from '../support/postgres.js';
import { POSTGRES } from '../support/postgres-setting.js';
import { networkSettings } from '../support/processes.js';
import { isTemporalNamed } from '../support/temporal.js';
import { helpOf } from './help.js';
import { PAGES } from './pages.js';
import { isNotRun, newReader } from './reader.js';
import { NOT_RUN, SCRIPTS, type Script } from './scripts.js';

const SECTIONS = PAGES.flatMap((page) =>
  [...new Set(page.snippets.map(({ section }) => section))].map((name) => ({ name, page })),
);

/** It shows these files, which scripts/check-container.js can check. */
const DEPLOYING = 'docs/guides/deploy.md';
const CONTAINER_FILES = readdirSync('examples/container').map((name) =>
  readFileSync(`examples/container/${name}`, 'utf8'),
);

async function skipUnlessThere(context: TestContext, needs: Script['needs']): Promise<void> {
  if (needs === 'temporal') skipWithout(context, 'CODEWRIGHT_TEST_TEMPORAL', isTemporalNamed);
  if (needs === 'postgres') skipWithout(context, 'CODEWRIGHT_TEST_POSTGRES', Boolean(POSTGRES));
  if (needs === 'curl') skipWithout(context, 'curl', spawnSync('curl', ['--version']).status === 0);
  if (needs === 'native' || needs === 'packages') {
    const sandbox = await createSandbox();
    await sandbox.close();
    skipWithout(context, 'the native backend', sandbox.backend === 'native');
  }
  if (needs === 'packages') await skipWithoutPypi(context);
}

for (const { name, page } of SECTIONS) {
  test(`the snippets of ${name} run`, { timeout: 600_000 }, async (context) => {
    const { replies = [], prints, logs, needs, bringsItsModel } = SCRIPTS[name] ?? {};
    await skipUnlessThere(context, needs);
    const server = await startModelServer(replies);
    onTestFinished(server.close);
    // Given extra certificates, every Node process loads its whole store of them as it starts.
    const settings: Record<string, string> = needs === 'packages' ? networkSettings() : {};
    if (needs === 'postgres') settings.DATABASE_URL = await scratchDatabase();
    if (bringsItsModel) settings.CODEWRIGHT_MODEL = '';
    const { follow, logged } = await newReader(page, server.model.baseUrl, settings);

    const outputs: string[] = [];
    for (const snippet of page.snippets.filter(({ section }) => section === name)) {
      const place = `${page.path}:${snippet.line}`;
      if (snippet.kind === 'text') {
        expect(outputs.at(-1), place).toBe(snippet.code);
      } else if (snippet.kind === 'text prompt') {
        const sent = server.requests.at(-1)?.messages.map(({ content }) => content);
        expect(sent?.join('\n'), place).toContain(snippet.code.trimEnd());
      } else if (page.path === DEPLOYING && snippet.kind !== 'sh') {
        expect(CONTAINER_FILES, place).toContain(snippet.code);
      } else if (snippet.kind !== 'text message') {
        outputs.push(await follow(snippet));
      }
    }
    expect(server.requests.length, 'calls to the model').toBe(replies.length);
    if (prints) expect(outputs.join('')).toMatch(prints);
    if (logs) expect(logged.join('')).toMatch(logs);
  });
}

test('each file that a page shows is used by a later snippet', () => {
  const uses = (code: string, fileName: string) =>
    code.split('\n').some((line) => line.includes(fileName) && !isNotRun(line));
  const unused = PAGES.flatMap(({ snippets }) =>
    snippets.filter(
      ({ fileName }, index) =>
        fileName && !snippets.slice(index + 1).some(({ code }) => uses(code, fileName)),
    ),
  );
  expect(unused).toEqual([]);
});

test('each script has a section', () => {
  expect(SECTIONS.map(({ name }) => name)).toEqual(expect.arrayContaining(Object.keys(SCRIPTS)));
});

test('each line that is not run is in the manual, and gives our command only flags that it has', async () => {
  const lines = PAGES.flatMap(({ snippets }) => snippets)
    .filter(({ kind }) => kind === 'sh')
    .flatMap(({ code }) => code.split('\n'))
    .filter(isNotRun);
  const stale = Object.keys(NOT_RUN).filter((it) => !lines.some((line) => line.startsWith(it)));
  expect(stale).toEqual([]);

  for (const line of lines) {
    const [, command, rest = ''] = /^(?:npx )?codewright (\w+)(.*)/.exec(line) ?? [];
    if (!command) continue;
    const { flags } = await helpOf([command]);
    expect(flags, line).toEqual(expect.arrayContaining(rest.match(/(?<= )--[\w-]+/g) ?? []));
  }
});
