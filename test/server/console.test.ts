import type { Page } from 'playwright-core';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { tool, workflow } from '../../src/index.js';
import { python } from '../support/agents.js';
import { AVAILABLE } from '../support/backends.js';
import { browserPages, look } from '../support/chromium.js';
import { CHROMIUM } from '../support/chromium-setting.js';
import { skipWithout, skipWithoutPypi } from '../support/package-index.js';
import { heldReply, scriptedServers } from '../support/servers.js';
import { shopTools } from '../support/stores.js';
import { DOUBLES, scale, toolsmiths } from '../support/toolsmiths.js';

const serverWith = await scriptedServers();
const { workshop } = await toolsmiths();
const open = browserPages();
const linkTo = ({ url, token }: { url: string; token: string }) => `${url}/#token=${token}`;
const NARROW = { viewport: { width: 360, height: 740 }, colorScheme: 'dark' } as const;

const button = (page: Page, name: string | RegExp) => page.getByRole('button', { name });
const link = (page: Page, name: string) => page.getByRole('link', { name }).last();
const sees = (page: Page, text: string | RegExp) => page.getByText(text).first().waitFor();

/** Presses Tab until the control with this text has the focus, and then Enter. */
async function tabTo(page: Page, text: string): Promise<void> {
  for (let presses = 0; presses < 40; presses += 1) {
    await page.keyboard.press('Tab');
    if ((await page.evaluate('document.activeElement.textContent')) === text)
      return page.keyboard.press('Enter');
  }
  throw new Error(`The keyboard does not reach "${text}".`);
}

describe.runIf(CHROMIUM || process.env.CI)('the console', () => {
  test('goes from a task with a file, through an approval, to a plot', {
    timeout: 600_000,
  }, async (context) => {
    skipWithout(context, 'the native backend', AVAILABLE.includes('native'));
    await skipWithoutPypi(context);
    const buyForecast = tool({
      name: 'buy_forecast',
      description: 'Buys a forecast of sales.',
      input: z.object({ months: z.int() }),
      needsApproval: true,
      execute: () => [58, 66],
    });
    const replies = [
      `I will buy the forecast, and plot it after the sales.\n${python(`import pandas as pd
sales = pd.read_csv("sales.csv", index_col="month")["units"]
sales["May"], sales["Jun"] = buy_forecast(months=2)
sales.plot.bar(figsize=(7, 1.9), rot=0, xlabel="")
print(sales.idxmax(), sales.max())`)}`,
      'June should be the best month, with 66 units.',
      python('final_answer(sales.sum())'),
    ];
    const sandbox = {
      backend: 'native' as const,
      packages: ['pandas', 'matplotlib'],
      onProgress() {},
    };
    const api = await serverWith(replies, { with: { tools: [buyForecast], sandbox } });

    const page = await open(linkTo(api));
    await page
      .getByLabel('Task', { exact: true })
      .fill('Plot sales.csv with a two-month forecast.');
    expect(page.url()).not.toContain(api.token);
    const buffer = Buffer.from('month,units\nJan,31\nFeb,28\nMar,44\nApr,52\n');
    await page
      .locator('input[type=file]')
      .setInputFiles({ name: 'sales.csv', mimeType: 'text/csv', buffer });
    await look(page, 'task');
    await button(page, /^Run$/).click();

    await button(page, 'Approve').waitFor({ timeout: 500_000 });
    expect(await page.locator('.panel').textContent()).toContain('{"months": 2}');
    await look(page, 'approval');
    await button(page, 'Approve').click();

    await page.getByRole('heading', { name: 'Answer' }).waitFor();
    await page.waitForFunction('document.querySelector("main img")?.naturalWidth > 300');
    expect(await page.locator('.output').allTextContents()).toEqual(['Jun 66']);
    expect(await page.locator('.hljs-keyword').first().textContent()).toBe('import');
    await look(page, 'plot');

    const downloading = page.waitForEvent('download');
    await button(page, /figure-1.png/)
      .first()
      .click();
    expect((await downloading).suggestedFilename()).toBe('figure-1.png');
    await page.getByLabel('Follow-up').fill('And in all?');
    await page.keyboard.press('Control+Enter');
    await sees(page, /^279$/);
  });

  test('works by keyboard on a narrow, dark screen, and text stays text', async () => {
    const markup = '<img src=x onerror=alert(1)><b id=made>';
    const { tools, made } = shopTools();
    const api = await serverWith(
      [
        `${markup}\n${python(`print("${markup}" * 9)\nopen("${markup}.png", "w").write("${markup}")\npay(1)`)}`,
        python(`final_answer("${markup}")`),
      ],
      { with: { tools } },
    );
    const page = await open(linkTo(api), NARROW);
    await page.locator('textarea:focus').waitFor();
    await page.keyboard.type(markup);
    await tabTo(page, 'Run');
    await button(page, 'Deny').waitFor();
    await look(page, 'narrow-approval');
    await tabTo(page, 'Deny');

    await sees(page, 'no picture that can be shown');
    await page.locator('.panel.good').waitFor();
    expect(await page.locator('.panel .prose').textContent()).toBe(markup);
    expect([await page.locator('#made, main img').count(), made]).toEqual([0, []]);
    await look(page, 'narrow-answer');

    await link(page, 'Runs').click();
    await link(page, markup).waitFor();
    await look(page, 'narrow-runs');
    await link(page, markup).click();
    await sees(page, 'ToolError');
  });

  test('keeps the other approvals as they are while one is decided, and tidies terminal output', async () => {
    const { tools, made } = shopTools();
    const code = `import asyncio
print("\\r\\x1b[32m5%\\x1b[0m\\r\\x1b[32m100%\\x1b[0m")
await asyncio.gather(pay.aio(1), pay.aio(2))`;
    const api = await serverWith([python(code), 'Done.'], { with: { tools } });
    const page = await open(linkTo(api));
    await page.goto(`${api.url}/#/runs/${await api.start()}`);
    await page.getByLabel('Reason').nth(1).fill('too dear');
    await button(page, 'Approve').first().click();
    await expect.poll(() => made, { timeout: 30_000 }).toEqual(['pay 1']);
    await page.getByLabel('Reason').nth(1).waitFor({ state: 'detached' });

    await tabTo(page, 'Deny');
    await sees(page, 'was denied: too dear');
    expect(await page.locator('.output').first().textContent()).toBe('100%');
  });

  test("shows a tool's versions, changes and tests, and rolls back", async () => {
    const { smith, registry } = await workshop();
    for (const body of ['return a * 2', 'return a + a'])
      await smith.submit({ code: scale(body), tests: DOUBLES });
    const page = await open(linkTo(await serverWith([], { registry })));
    await link(page, 'Tools').click();
    await link(page, 'scale').waitFor();
    await look(page, 'tools');
    await link(page, 'scale').click();

    expect(await page.locator('.hljs-addition').textContent()).toBe('+    return a + a');
    await sees(page, '"expected": 4');
    await look(page, 'tool');
    await button(page, 'v1').click();
    await button(page, 'Roll back to v1').click();
    await button(page, 'v1 active').waitFor();
    expect(await registry.source('scale')).toContain('a * 2');
  });

  test("starts a workflow, and shows its graph's status as it goes", async () => {
    const held = heldReply('');
    const input = z.object({
      topic: z.string().nullable().describe('What to write about.'),
      depth: z.int().default(2),
      tone: z.enum(['dry', 'warm']).default('dry'),
    });
    const flow = workflow({ name: 'digest', description: 'Reads up on a topic.', input })
      .phase('plan', { run: ({ input }) => [input.topic, input.tone] })
      .phase('research', {
        over: ({ results }) => results.plan,
        run: async ({ item, index }) => (index ? item + (await held.reply()) : item),
      })
      .phase('audit', { after: ['plan'], when: ({ input }) => input.depth > 2, run: () => 1 })
      .phase('write', {
        after: ['research', 'audit'],
        run: ({ results }) => results.research.join(', '),
      });
    const page = await open(linkTo(await serverWith([], { workflows: [flow] })));
    await page.getByLabel('Theme').selectOption('dark');
    await link(page, 'Workflows').click();
    await page.getByLabel('topic').fill('tides');
    await page.getByLabel('tone').selectOption('warm');
    await look(page, 'workflows');
    await button(page, 'Run digest').click();

    await sees(page, '1 of 2');
    const states = () => page.locator('.phase .state').allTextContents();
    await expect.poll(states).toEqual(['completed', '1 of 2', 'skipped', 'pending']);
    await look(page, 'workflow-run');
    held.release();
    await sees(page, '"tides, warm"');
    expect(await states()).toEqual(['completed', 'completed', 'skipped', 'completed']);
  });

  test('says what is empty or wrong, and recovers', async () => {
    const held = heldReply('');
    const api = await serverWith([
      held.reply,
      new Error('the model is down'),
      python('final_answer("back")'),
    ]);
    const page = await open(`${api.url}/#token=wrong`);
    await sees(page, 'refused that token');
    await look(page, 'sign-in');
    await page.getByLabel('Token').fill(api.token);
    await button(page, 'Connect').click();

    for (const [section = '', text = ''] of [
      ['Tools', 'No saved tools'],
      ['Workflows', 'No workflows'],
      ['Runs', 'No runs yet'],
    ]) {
      await link(page, section).click();
      await sees(page, text);
    }
    await look(page, 'empty');
    await page.goto(`${api.url}/#/runs/nope`);
    await sees(page, 'There is no run');

    await page.goto(`${api.url}/#/runs/${await api.start()}`);
    await held.asked;
    await button(page, 'Stop').click();
    await button(page, 'Resume').click();
    await sees(page, 'the model is down');
    await look(page, 'failed');

    await page.context().setOffline(true);
    await sees(page, 'cannot be reached');
    await page.context().setOffline(false);
    await button(page, 'Resume').click();
    await sees(page, /^back$/);
    expect(await page.getByRole('alert').count()).toBe(0);
  });
});
