import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { expect, test } from 'vitest';
import { helpOf } from './help.js';
import { PAGES } from './pages.js';

function resolves(from: string, link: string): boolean {
  const [file, anchor] = link.split('#');
  const path = file ? posix.join(posix.dirname(from), file) : from;
  if (anchor === undefined) return existsSync(path);
  return PAGES.some((page) => page.path === path && page.anchors.includes(anchor));
}

test.for(PAGES)('the links and anchors of $path resolve', ({ path, links }) => {
  expect(links.filter((link) => !/^https?:/.test(link) && !resolves(path, link))).toEqual([]);
});

test('the README links to every page', () => {
  const [readme, ...others] = PAGES;
  expect(readme?.links).toEqual(expect.arrayContaining(others.map(({ path }) => path)));
});

test('every page that the code names exists', () => {
  const named = ['src', 'guest', 'scripts', 'bench', 'examples']
    .flatMap((folder) =>
      readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((name) => `${folder}/${name}`),
    )
    .filter((path) => /\.(tsx?|js|py|yaml)$/.test(path))
    .flatMap((path) => readFileSync(path, 'utf8').match(/\bdocs\/[\w/-]+\.md(#[\w-]+)?/g) ?? []);
  expect(named).not.toEqual([]);
  expect(named.filter((link) => !resolves('README.md', link))).toEqual([]);
});

test('the manual has every command and flag', async () => {
  const manual = PAGES.map(({ text }) => text).join('\n');
  const { commands } = await helpOf([]);
  expect(commands).toContain('run');
  expect(commands.filter((name) => !manual.includes(`\`codewright ${name}`))).toEqual([]);

  const written = new Set(manual.match(/--[a-z][\w-]*/g));
  const pending = commands.map((name) => [name]);
  for (const command of pending) {
    const { flags, commands: below } = await helpOf(command);
    expect(flags).toContain('--help');
    const missing = flags.filter((flag) => !written.has(flag));
    expect.soft(missing, command.join(' ')).toEqual([]);
    pending.push(...below.map((name) => [...command, name]));
  }
});
