import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { python, scriptedAgents } from '../../test/support/agents.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { createSandbox, openTeam } from '../index.js';
import { scriptedModel } from '../testing.js';
import { loadSkills } from './skills.js';

const scripted = await scriptedAgents();

const FEES =
  '---\nname: late-fees\ndescription: >\n  Works out fees\n  on invoices.\n---\nRate: 8.25\n';

function folderWith(files: Record<string, string | Buffer>): string {
  const root = scratchFolder();
  for (const [name, data] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), data);
  }
  return root;
}

const shelf = () =>
  folderWith({ 'fees/SKILL.md': FEES, 'fees/scripts/fee.py': 'fee = 42', 'README.md': '' });

const useSkill = ([{ content }]) => {
  const [, folder] = /- late-fees \((.*)\/SKILL\.md\): Works out fees on invoices\.$/m.exec(
    content,
  );
  const code = `import runpy
final_answer([open("${folder}/SKILL.md").read()[-5:], runpy.run_path("${folder}/scripts/fee.py")["fee"]])`;
  return python(code);
};

test.each(['auto', 'wasm', 'local'] as const)(
  'on %s a skill is listed, read on demand and run',
  async (backend) => {
    const { agent, model } = scripted([useSkill], { skills: [shelf()], sandbox: { backend } });
    expect(await agent.run('Fees?')).toMatchObject({ answer: ['8.25\n', 42], files: [] });
    expect(model.requests[0][0].content).not.toContain('8.25');
  },
);

test('a shared sandbox must mount the skills, and is told how', async () => {
  const skills = [shelf()];
  await expect(scripted([], { skills }).agent.run('Fees?')).rejects.toThrow(/late-fees.*`mounts`/);

  const sandbox = await createSandbox({ mounts: [join(skills[0], 'fees')] });
  onTestFinished(() => sandbox.close());
  expect((await scripted([useSkill], { skills, sandbox }).agent.run('Fees?')).answer[1]).toBe(42);
});

test('codewright.yaml names skills from its own folder, and a link to one is followed', async () => {
  const root = folderWith({
    'codewright.yaml': 'agents:\n  main:\n    skills: [skills]',
    'skills/.keep': '',
  });
  symlinkSync(join(shelf(), 'fees'), join(root, 'skills/linked'));
  const team = await openTeam(join(root, 'codewright.yaml'), { model: scriptedModel([useSkill]) });
  onTestFinished(() => team.close());
  expect((await team.agent.run('Fees?')).answer[1]).toBe(42);
});

test.each([
  ['a byte order mark and CRLF', Buffer.from(`\ufeff${FEES.replaceAll('\n', '\r\n')}`)],
  ['UTF-16', Buffer.from(`\ufeff${FEES}`, 'utf16le')],
  [
    'a blank line and other fields',
    `\n${FEES.replace('name', 'license: MIT\nmetadata: { a: 1 }\nname')}`,
  ],
])('a file with %s is read', async (_, data) => {
  const [skill] = await loadSkills([folderWith({ 'SKILL.md': data })]);
  expect([skill.name, skill.description]).toEqual(['late-fees', 'Works out fees on invoices.\n']);
});

test.each([
  ['# Fees', /must begin with its name/],
  ['---\nname: a\ndescription: b', /must begin with its name/],
  ['---\n---', /must have a name and a description/],
  ['---\nname: a\n---', /its description is missing/],
  ['---\nname: ../up\ndescription: b\n---', /its name must be lower-case/],
  ['---\nname: a\ndescription: [b]\n---', /its description must be text/],
  ['---\nname: a\ndescription: Use when: asked\n---', /not YAML .*line 3.*quotes/],
  [FEES, /"late-fees" is also that of/],
  [Buffer.from('---\nname: a\ndescription: caf\xe9\n---', 'latin1'), /line 3.*UTF-8/],
])('the malformed skill %j is named, with its cause', async (data, cause) => {
  const root = folderWith({ 'fees/SKILL.md': FEES, 'odd/SKILL.md': data });
  const error = await loadSkills([root]).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'invalid-file', message: expect.stringMatching(cause) });
  expect(error.message).toContain('odd/SKILL.md');
});

test('a folder that is missing, or holds no skill, is named', async () => {
  await expect(loadSkills(['/no/such'])).rejects.toThrow('"/no/such": there is no such folder');
  await expect(loadSkills([scratchFolder()])).rejects.toThrow('holds no skill');
});

test("Playwright's published skills are read", async () => {
  const skills = await loadSkills(['node_modules/playwright-core/lib/tools/skills']);
  expect(skills.map(({ name }) => name)).toContain('playwright-cli');
});
