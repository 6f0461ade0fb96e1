import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { describe, expect, test } from 'vitest';
import type { Store } from '../../src/index.js';
import { python } from '../support/agents.js';
import {
  ask,
  browserPages,
  button,
  download,
  link,
  linkTo,
  look,
  NARROW,
  sees,
} from '../support/chromium.js';
import { CHROMIUM } from '../support/chromium-setting.js';
import { gate } from '../support/gate.js';
import { byName, scriptedServers } from '../support/servers.js';
import { shopTools } from '../support/stores.js';
import { folderWith, write } from '../workspace/folders.js';

const serverWith = await scriptedServers();
const open = browserPages();

const answering = (value: string, code = '') => python(`${code}\nfinal_answer(${value})`);
const messagesOn = (page: Page) => page.locator('.bubble').allTextContents();
const answersOn = (page: Page) => page.locator('.answer').allTextContents();
const attach = (page: Page, name: string, text: string) =>
  page
    .locator('input[type=file]')
    .last()
    .setInputFiles({ name, mimeType: 'text/plain', buffer: Buffer.from(text) });

/** Presses Tab until the control with this name has the focus, and then Enter. */
async function tabTo(page: Page, name: string): Promise<void> {
  const focused = 'document.activeElement.ariaLabel ?? document.activeElement.textContent.trim()';
  for (let presses = 0; presses < 60; presses += 1) {
    await page.keyboard.press('Tab');
    if ((await page.evaluate(focused)) === name) return page.keyboard.press('Enter');
  }
  throw new Error(`The keyboard does not reach "${name}".`);
}

/** Puts a run that has ended into the store, as another process would. */
async function plant({ storage }: Store, task: string, status: 'answered' | 'failed' = 'answered') {
  const writer = await storage.begin(task, { task });
  writer.addRecord(task, 'planted', true);
  writer.commit();
  await writer.release(status, status === 'failed' ? 'no luck' : undefined);
}

describe.runIf(CHROMIUM || process.env.CI)('threads in the console', () => {
  test('a conversation is one thread, which is edited, branched, named and deleted', async () => {
    const api = await serverWith([
      python('n = int(open("n.txt").read())'),
      answering('n', 'n += 1'),
      answering('n', 'n *= 10'),
      answering('n', 'n *= 2'),
      answering('n'),
      answering('["n" in globals(), open("n.txt").read()]'),
    ]);
    const page = await open(linkTo(api));
    await attach(page, 'n.txt', '4');
    await button(page, /Remove n.txt/).waitFor();
    await ask(page, 'Add one.');
    await expect.poll(() => answersOn(page)).toEqual(['5']);
    await ask(page, 'Times ten.');
    await expect.poll(() => answersOn(page)).toEqual(['5', '50']);
    expect(await download(button(page.locator('.message'), /n.txt/))).toEqual({
      name: 'n.txt',
      text: '4',
    });
    expect(await page.locator('.code').count()).toBe(0);

    await button(page, 'Edit this message').last().click();
    await page.getByLabel('Edited message').fill('Times two.');
    await look(page, 'editing');
    await link(page, 'History').click();
    await page.goBack();
    await page.getByLabel('Edited message').focus();
    await page.keyboard.press('Enter');
    await expect.poll(() => answersOn(page)).toEqual(['5', '10']);
    expect(await messagesOn(page)).toEqual(['Add one.', 'Times two.']);

    const main = page.url();
    await page.getByText('Code, in 2 steps').click();
    await sees(page.locator('.code'), 'n += 1');
    await look(page, 'code');
    await link(page, 'Branch from step 1').click();
    await sees(page, 'after step 1 of');
    await look(page, 'branch');
    await ask(page, 'What is n?');
    await expect.poll(() => answersOn(page)).toEqual(['4']);
    await expect.poll(() => messagesOn(page)).toEqual(['Add one.', 'What is n?']);
    await look(page, 'branched');

    await page.goto(main);
    await button(page, 'Edit this message').first().click();
    await page.getByLabel('Edited message').fill('Start again.');
    await page.keyboard.press('Enter');
    await expect.poll(() => answersOn(page)).toEqual(['[False, "4"]']);
    expect(JSON.stringify(api.model.requests.at(-1))).not.toMatch(/Add one|Times/);

    await button(page, 'Rename').click();
    await page.getByLabel('Title').fill('Sums');
    await page.keyboard.press('Enter');
    await link(page, 'Sums').waitFor();
    page.once('dialog', (dialog) => dialog.accept());
    await button(page, 'Delete').click();
    await expect
      .poll(() => page.locator('.list .line:first-child').allTextContents())
      .toEqual(['What is n?']);
    expect((await api.get('/runs')).runs).toHaveLength(1);
  });

  test('an answer shows as it is written, and can be stopped', async () => {
    const held = gate();
    async function* parts() {
      yield { type: 'text-delta', id: 't', delta: 'The **first** half' };
      await held.opened;
    }
    const model = {
      specificationVersion: 'v3',
      provider: 'test',
      modelId: 'slow',
      doStream: async () => ({ stream: ReadableStream.from(parts()) }),
    };
    const page = await open(linkTo(await serverWith([], { with: { model } })));
    await ask(page, 'Talk.');
    await sees(page.locator('strong'), 'first');
    await look(page, 'streaming');
    await button(page, 'Stop').click();
    held.open();
    await sees(page, 'This was stopped');
  });

  test('the list is live, can be searched and filtered, and keeps the place and the draft', async () => {
    const api = await serverWith([]);
    for (let count = 1; count <= 70; count += 1) await plant(api.store, `Report ${count}`);
    const page = await open(linkTo(api));
    await attach(page, 'kept.txt', 'x');
    await button(page, /Remove kept.txt/).waitFor();
    await page.getByLabel('Task', { exact: true }).fill('Half a thought');

    const rows = page.locator('.list li');
    await link(page, 'History').click();
    await button(page, 'Show older ones').click();
    await expect.poll(() => rows.count()).toBe(70);
    await plant(api.store, 'Überweisung', 'failed');
    await expect.poll(() => rows.count()).toBe(71);
    const { writer } = await api.store.storage.takeOver('Report 2');
    await sees(rows.filter({ hasText: /Report 2[A-Z]/ }), 'working');
    await writer.release('paused');
    await sees(rows.filter({ hasText: /Report 2[A-Z]/ }), 'needs approval');

    await rows.nth(60).scrollIntoViewIfNeeded();
    const place = await rows.nth(60).boundingBox();
    await rows.nth(60).click();
    await page.getByLabel('Follow-up').waitFor();
    await page.goBack();
    await expect.poll(() => rows.nth(60).boundingBox()).toEqual(place);

    await page.getByLabel('Search titles').pressSequentially('port 7');
    await expect.poll(() => rows.count()).toBe(8);
    await look(page, 'history');
    await page.getByLabel('Search titles').fill('überw');
    await page.getByLabel('Status').selectOption('Failed');
    await expect.poll(() => rows.allTextContents()).toEqual([expect.stringContaining('no luck')]);
    await rows.click();
    await page.goBack();
    await expect.poll(() => page.getByLabel('Search titles').inputValue()).toBe('überw');

    await page.reload();
    await link(page, 'New task').click();
    expect(await page.getByLabel('Task', { exact: true }).inputValue()).toBe('Half a thought');
    await button(page, /Remove kept.txt/).waitFor();
  });

  test('a long conversation opens at its end, and fetches no more than it shows', async () => {
    const count = 25;
    const api = await serverWith(Array.from({ length: count }, (_, turn) => answering(`${turn}`)));
    let runId = '';
    for (let turn = 0; turn < count; turn += 1) {
      ({ runId } = await api.agent.run(`Turn ${turn}`, { conversation: 'long' }));
    }
    const page = await open(linkTo(api));
    const fetched: string[] = [];
    page.on(
      'request',
      (request) => request.url().includes('/events') && fetched.push(request.url()),
    );
    await page.goto(`${api.url}/#/runs/${runId}`);
    await expect.poll(() => answersOn(page)).toHaveLength(20);
    await expect
      .poll(async () => (await page.locator('.answer').last().boundingBox())?.y)
      .toBeLessThan(800);
    expect(fetched).toHaveLength(20);

    await button(page, 'Show earlier messages (5)').click();
    await expect
      .poll(() => answersOn(page))
      .toEqual(Array.from({ length: count }, (_, turn) => `${turn}`));
  });

  test("the panel has the files, variables and tokens, and applies a workspace's diff", async () => {
    const workspace = folderWith({ 'app.py': 'rate = 1\n' });
    const replies = [
      answering(
        '"Raised."',
        'import os\nrate = 2\nopen("app.py", "w").write("rate = 2\\n")\nopen("old.txt", "w")',
      ),
      answering(
        '"Noted."',
        'notes = ["a"]\nos.remove("old.txt")\nopen("notes.txt", "w").write("hi\\n")',
      ),
    ];
    const api = await serverWith(replies, {
      with: { sandbox: { workspace } },
      authenticate: byName,
    });
    const page = await open(linkTo(api.as('ann')));
    await ask(page, 'Raise the rate.');
    await sees(page, 'Raised.');
    await ask(page, 'Note it.');
    const panel = page.getByRole('region', { name: 'Files and variables' });
    await sees(panel.locator('.hljs-addition'), '+hi');
    await sees(panel, 'Only an admin');
    expect(await button(panel, 'Apply').count()).toBe(0);

    const { runs } = await api.get('/runs');
    const usages = await Promise.all(
      runs.map(async ({ runId }) => (await api.get(`/runs/${runId}`)).usage.totalTokens),
    );
    const pairs = await panel.locator('.pairs > div').allTextContents();
    expect(pairs).toEqual(
      expect.arrayContaining([
        'rateint',
        'noteslist',
        `Total${(usages[0] + usages[1]).toLocaleString('en')}`,
      ]),
    );
    expect(await panel.locator('button.entry .line').allTextContents()).toEqual([
      'app.py',
      'notes.txt',
    ]);
    expect((await download(button(panel, /app.py/))).text).toBe('rate = 2\n');

    await page.goto(linkTo(api));
    await link(page, 'Raise the rate.').click();
    write(workspace, { 'app.py': 'mine\n' });
    await button(panel, 'Apply').click();
    await sees(panel.getByRole('alert'), 'app.py');
    write(workspace, { 'app.py': 'rate = 1\n' });
    await button(panel, 'Apply').click();
    await sees(panel, /^Applied$/);
    expect(readFileSync(join(workspace, 'app.py'), 'utf8')).toBe('rate = 2\n');
    await look(page, 'changes');
  });

  test('works by keyboard on a narrow, dark screen', async () => {
    const { tools, made } = shopTools();
    const code = 'print("\\r\\x1b[32m5%\\x1b[0m\\r\\x1b[32m100%\\x1b[0m")\npaid = pay(1)';
    const answer =
      '[{"invoice": f"2026-{n:04}", "supplier": "Hansen & Sønner AS", "paid": n * 1.5} for n in range(40)]';
    const api = await serverWith([`I will pay.\n${python(code)}`, answering(answer)], {
      with: { tools },
    });
    const page = await open(linkTo(api), NARROW);
    await page.locator('textarea:focus').waitFor();
    await page.keyboard.type('Pay the oldest invoice, and list what has been paid.');
    await look(page, 'narrow-task');
    await page.keyboard.press('Enter');
    await button(page, 'Approve').click({ trial: true });
    await look(page, 'narrow-approval');
    await tabTo(page, 'Approve');

    await page.getByRole('table').waitFor();
    await look(page, 'narrow-answer');
    await tabTo(page, 'Code, in 2 steps');
    expect([await page.locator('.output').first().textContent(), made]).toEqual([
      '100%',
      ['pay 1'],
    ]);
    await tabTo(page, 'Files and variables');
    await sees(page.locator('.pairs'), 'paid');
    await look(page, 'narrow-panel');
    await tabTo(page, 'History');
    await page.locator('.list li').waitFor();
    await look(page, 'narrow-history');

    const background = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
    expect(await background()).toBe('rgb(20, 22, 26)');
    await page.getByLabel('Theme').selectOption('Light');
    await expect.poll(background).toBe('rgb(255, 255, 255)');
  });
});
