import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { tool } from '../../src/index.js';
import { python } from '../support/agents.js';
import { ask, browserPages, button, linkTo, look, sees } from '../support/chromium.js';
import { CHROMIUM } from '../support/chromium-setting.js';
import { gate } from '../support/gate.js';
import { scriptedServers } from '../support/servers.js';
import { shopTools } from '../support/stores.js';

const serverWith = await scriptedServers();
const open = browserPages();

async function asked(code: string, more: ReturnType<typeof tool>[] = []) {
  const shop = shopTools();
  const replies = [`I will pay these.\n${python(`import asyncio\n${code}`)}`, 'Done.'];
  const api = await serverWith(replies, { with: { tools: [...shop.tools, ...more] } });
  const page = await open(linkTo(api));
  await ask(page, 'Pay the invoices.');
  const cards = page.getByRole('article', { name: 'Call to pay' });
  return { ...shop, api, page, cards };
}

describe.runIf(CHROMIUM || process.env.CI)('approvals in the console', () => {
  test('keep their order and their places, and say what came of each call', async () => {
    const { page, cards, made, pay } = await asked(
      'await asyncio.gather(*[pay.aio(n) for n in (1, 2, 3, 4)], return_exceptions=True)',
    );
    await sees(page.getByRole('status'), 'needs approval');
    await button(cards.nth(3), 'Approve').click({ trial: true });
    const layout = async () =>
      Promise.all((await cards.all()).map((card) => card.locator('pre').boundingBox()));
    const before = await layout();

    await button(cards.nth(1), 'Approve').dblclick();
    await sees(cards.nth(1), 'The call was made, and gave 3');
    await cards.nth(0).getByLabel('Reason').fill('too dear');
    await button(cards.nth(0), 'Deny').click();
    await sees(cards.nth(0), 'The call was not made: too dear');
    Object(pay.execute).mockRejectedValueOnce(new Error('the bank is shut'));
    await button(cards.nth(2), 'Approve').click();
    await sees(cards.nth(2), 'The call was made, and failed: the bank is shut');

    expect(await layout()).toEqual(before);
    expect(await cards.locator('pre').allTextContents()).toEqual([1, 2, 3, 4].map((n) => `${n}`));
    expect(made).toEqual(['pay 2']);
    await look(page, 'approvals');
    await button(page, 'Stop').click();
    await sees(cards.nth(3), 'Nothing waits for it now');
    expect([made, await button(cards, 'Approve').count()]).toEqual([['pay 2'], 0]);
    await page.locator('textarea:focus').waitFor();
    await button(page, 'Resume').click();
    await button(cards.nth(3), 'Approve').click();
    await sees(page, 'Done.');
    expect(made).toEqual(['pay 2', 'pay 4']);
  });

  test('a second click or a held key does not decide the next call, wherever that appears', async () => {
    const { page, cards, made, api } = await asked('pay(1)\npay(2)\npay(3)');
    await button(cards.first(), 'Approve').click();
    await button(cards.nth(1), 'Approve').click({ clickCount: 1, trial: true });
    await button(cards.nth(1), 'Approve').dispatchEvent('click', { detail: 2 });
    await button(cards.nth(1), 'Deny').focus();
    await page.keyboard.down('Enter');
    await sees(page, 'Done.');
    await page.keyboard.down('Enter');
    expect(made).toEqual(['pay 1']);
    expect((await api.get('/approvals')).approvals).toEqual([]);
  });

  test('a card that has only just appeared takes no click', async () => {
    const { page, cards, made } = await asked('pay(1)\npay(2)');
    await button(cards.first(), 'Approve').waitFor();
    await page.evaluate(`new MutationObserver((_, observer) => {
      const next = document.querySelectorAll('.approval .primary')[1];
      if (next) observer.disconnect();
      next?.click();
    }).observe(document.body, { childList: true, subtree: true })`);
    await button(cards.first(), 'Approve').click();
    await button(cards.nth(1), 'Deny').click();
    await sees(page, 'Done.');
    expect(made).toEqual(['pay 1']);
  });

  test('nor does one that has just been moved, as by a picture that loads late', async () => {
    const { page, cards, made } = await asked('pay(1)');
    await button(cards, 'Approve').click({ trial: true });
    await page.evaluate(`document.querySelector('.message').style.height = '200px';
      document.querySelector('.approval .primary').click()`);
    await button(cards, 'Deny').click();
    await sees(page, 'Done.');
    expect(made).toEqual([]);
  });

  test('a long argument hides no other', async () => {
    const input = z.object({ body: z.string(), to: z.string() });
    const mail = tool({ name: 'mail', description: '', input, needsApproval: true, execute() {} });
    const { page } = await asked('mail("A line.\\n" * 149, to="ceo@example.com")', [mail]);
    await sees(page, 'body (150 lines)');
    const [body, to] = await Promise.all(
      (await page.locator('.arguments dd').all()).map((each) => each.boundingBox()),
    );
    expect(Number(to?.y) - Number(body?.y)).toBeLessThan(200);
    await look(page, 'long-approval');
  });

  test('a decision is kept while the run still works', async () => {
    const held = gate();
    const slow = tool({ name: 'slow', description: '', execute: () => held.opened });
    const { page, cards, made, api } = await asked('await asyncio.gather(slow.aio(), pay.aio(1))', [
      slow,
    ]);
    await button(cards, 'Approve').click();
    await sees(cards, 'The call was made, and gave 2');
    expect([made, (await api.get('/runs')).runs[0].status]).toEqual([['pay 1'], 'running']);

    await page.reload();
    await sees(page, 'Calling slow');
    await sees(cards, 'The call was made');
    held.open();
    await sees(page, 'Done.');
  });

  test('a call that was stopped in the middle is not said to have been made', async () => {
    const { page, cards, pay } = await asked('pay(1)');
    Object(pay.execute).mockReturnValueOnce(new Promise(() => {}));
    await button(cards, 'Approve').click();
    await sees(cards, 'The call is being made');
    await button(page, 'Stop').click();
    await sees(cards, 'its outcome is unknown');
  });

  test('a decision in another tab is shown here', async () => {
    const { cards, api } = await asked('pay(1)');
    await expect.poll(async () => (await api.get('/approvals')).approvals).toHaveLength(1);
    const [{ runId, id }] = (await api.get('/approvals')).approvals;
    await api.post(`/runs/${runId}/resume`, { approvals: { [id]: { approved: false } } });
    await sees(cards, 'The call was not made.');
    expect(await button(cards, 'Approve').count()).toBe(0);
  });
});
