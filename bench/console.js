/** The console in Chromium, with a long conversation and a large table against ones a tenth the size. */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Agent, openStore } from 'codewright';
import { serve } from 'codewright/server';
import { scriptedModel } from 'codewright/testing';
import { chromium } from 'playwright-core';
import { compare, race } from './measure.js';

/** @typedef {import('playwright-core').Page} Page */

const ROUNDS = 9;
const [TURNS, ROWS] = [200, 100_000];
const ANSWER = `**Sales** rose in most regions.\n\n${'- A point that is made at some length.\n'.repeat(8)}`;

/** A turn is a cell that prints, and then an answer in Markdown. Or it is a list of rows. */
function reply(/** @type {{ content: string }[]} */ messages) {
  const last = messages.at(-1)?.content ?? '';
  const [, rows] = /List (\d+) rows/.exec(last) ?? [];
  const row = '{"id": n, "name": f"customer {n * 7919 % 100_003}", "total": n * 31 % 977 / 4}';
  if (rows) return `\`\`\`python\nfinal_answer([${row} for n in range(${rows})])\n\`\`\``;
  return last.includes('Go on.') ? '```python\nprint("line\\n" * 20)\n```' : ANSWER;
}

/** @returns {Promise<import('./measure.js').Row[]>} */
export async function benchConsole() {
  const executablePath = process.env.CODEWRIGHT_TEST_CHROMIUM ?? '/usr/bin/chromium';
  const browser = await chromium.launch({ executablePath }).catch(() => undefined);
  if (!browser) {
    return [{ work: 'Chromium was not found', ours: '', against: '', ratio: '', goal: '' }];
  }
  const folder = mkdtempSync(join(tmpdir(), 'codewright-bench-'));
  const store = await openStore(join(folder, 'runs.db'));
  const agent = new Agent({ store, model: scriptedModel(Array(10 * TURNS).fill(reply)) });
  const server = await serve({ agent, port: 0 });

  try {
    const page = await browser.newPage({ reducedMotion: 'reduce' });
    await page.goto(`${server.url}/#token=${server.token}`);
    await page.getByLabel('Task', { exact: true }).waitFor();

    /** Loads the page anew, and gives the time until so many of these are on it. */
    const opening = async (/** @type {string} */ runId, selector = '.answer', count = 20) => {
      await page.goto('about:blank');
      await page.goto(`${server.url}/#/runs/${runId}`, { waitUntil: 'commit' });
      return page.evaluate(`(${untilShown})(${JSON.stringify(selector)}, ${count})`).then(Number);
    };
    const converse = async (/** @type {number} */ turns) => {
      let runId = '';
      for (let turn = 0; turn < turns; turn += 1) {
        ({ runId } = await agent.run('Go on.', { conversation: `of ${turns}` }));
      }
      return runId;
    };
    const list = async (/** @type {number} */ rows) =>
      (await agent.run(`List ${rows} rows.`)).runId;

    /**
     * @param {string} work
     * @param {[large: string, small: string]} runIds
     * @param {(runId: string) => Promise<number>} job
     * @param {number} atMost
     */
    const row = async (work, [large, small], job, atMost) => {
      const took = await race(ROUNDS, { large: () => job(large), small: () => job(small) });
      return compare(work, took.large, ['a tenth the size', took.small], { atMost });
    };
    const timeAction = async (/** @type {string} */ action) => {
      await page.locator('.pairs').last().waitFor();
      return Number(await page.evaluate(`(${timeOf})(() => { ${action} })`));
    };
    const clicking = (/** @type {string} */ selector) => async (/** @type {string} */ runId) => {
      await opening(runId, 'td', 1);
      return timeAction(`document.querySelector('${selector}').click()`);
    };
    const type = `const field = document.querySelector('textarea'); field.value += 'a'; field.dispatchEvent(new Event('input'))`;

    /** @type {[string, string]} */
    const threads = [await converse(TURNS), await converse(TURNS / 10)];
    const openingAll = (/** @type {string} */ runId) =>
      opening(`${runId}?earlier=${TURNS}`, '.answer', runId === threads[0] ? TURNS : TURNS / 10);
    const typing = async (/** @type {string} */ runId) => {
      await openingAll(runId);
      return timeAction(type);
    };
    /** @type {[string, string]} */
    const tables = [await list(ROWS), await list(ROWS / 10)];
    return [
      await row('Opening a conversation of 200 turns', threads, opening, 2),
      await row('The same, with every turn shown', threads, openingAll, 10),
      await row('A key in its composer, with every turn shown', threads, typing, 2),
      await row(
        'A follow-up, until its answer shows',
        threads,
        (runId) => followUp(page, () => opening(runId)),
        2,
      ),
      await row('Opening a table of 100,000 rows', tables, (runId) => opening(runId, 'td', 1), 10),
      await row('Sorting it by numbers', tables, clicking('th:last-child button'), 15),
      await row('Sorting it by text', tables, clicking('th:nth-child(2) button'), 15),
      await row('Turning its page', tables, clicking('[title="Next page"]'), 2),
    ];
  } finally {
    await browser.close();
    await server.close();
    await agent.close();
    await store.close();
    rmSync(folder, { recursive: true, force: true });
  }
}

/** @param {Page} page @param {() => Promise<unknown>} open */
async function followUp(page, open) {
  await open();
  await page.locator('.pairs').last().waitFor();
  await page.getByLabel('Follow-up').fill('Go on.');
  const started = await page.evaluate(
    'document.querySelector(".composer").requestSubmit(), performance.now()',
  );
  return Number(await page.evaluate(`(${untilShown})('.answer', 21)`)) - Number(started);
}

// These two run in the page. Each time ends once the next frame has been drawn.
const drawn = 'await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))';
const untilShown = `async (selector, count) => {
  do ${drawn}; while (document.querySelectorAll(selector).length < count);
  return performance.now();
}`;
const timeOf = `async (action) => {
  ${drawn};
  const started = performance.now();
  action();
  ${drawn};
  return performance.now() - started;
}`;
