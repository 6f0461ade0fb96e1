import { once } from 'node:events';
import { createAdaptorServer } from '@hono/node-server';
import { Hono } from 'hono';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createApi } from '../../src/server.js';
import { python, scriptedAgents } from '../support/agents.js';
import { ask, browserPages, button, link, linkTo, look, sees } from '../support/chromium.js';
import { CHROMIUM } from '../support/chromium-setting.js';
import { byName, heldReply, scriptedServers } from '../support/servers.js';
import { scratchStore } from '../support/stores.js';

const serverWith = await scriptedServers();
const agentWith = await scriptedAgents();
const open = browserPages();
const answering = (text: string) => python(`final_answer("${text}")`);

describe.runIf(CHROMIUM || process.env.CI)('the console and its server', () => {
  test('a reply to Run that is lost starts one run, even across a reload', async () => {
    const api = await serverWith([answering('one'), answering('two')]);
    const page = await open(linkTo(api));
    const loseReplies = () =>
      page.route('**/v1/runs', async (route) => {
        await route.fetch();
        await route.abort();
      });

    for (const [count, answer] of ['one', 'two'].entries()) {
      await loseReplies();
      await ask(page, 'Pay once.');
      await sees(page, 'cannot be reached');
      await page.unrouteAll();
      await page.reload();
      await button(page, 'Run').click();
      await sees(page, new RegExp(`^${answer}$`));
      await expect.poll(() => page.getByLabel('Follow-up').inputValue()).toBe('');
      expect((await api.get('/runs')).runs).toHaveLength(count + 1);
    }
  });

  test('ten tabs follow a run, and each can still ask for more', async () => {
    const held = heldReply(answering('at last'));
    const api = await serverWith([held.reply]);
    const first = await open(linkTo(api));
    await ask(first, 'Take your time.');
    await sees(first, 'Thinking');

    const tabs = [first];
    while (tabs.length < 10) {
      const tab = await first.context().newPage();
      // With no token, as a link that is opened in a new tab has none.
      await tab.goto(first.url());
      await sees(tab, 'Thinking');
      tabs.push(tab);
    }
    await link(first, 'Tools').click();
    await sees(first, 'No saved tools');
    await first.goBack();
    held.release();
    for (const tab of tabs) await sees(tab, /^at last$/);

    await button(first, 'Sign out').click();
    for (const tab of tabs) await tab.getByLabel('Token').waitFor();
  });

  test('works in an app that has cookies, and no WebSocket', async () => {
    const held = heldReply(answering('polled'));
    const { agent } = agentWith([python('print(1)'), held.reply], { store: await scratchStore() });
    const authenticate = ({ headers }: Request) =>
      headers.get('cookie') === 'id=ann' ? { user: 'ann' } : null;
    const api = createApi({ agent, authenticate, drainMs: 0 });
    const app = new Hono().route('/agent', api.app).get('/', (context) => {
      context.header('Set-Cookie', 'id=ann');
      return context.redirect('/agent');
    });
    const server = createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: false });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => api.close().then(() => void server.close()));

    const page = await open(`http://127.0.0.1:${Object(server.address()).port}/`);
    await sees(page, /^ann$/);
    await ask(page, 'Go.');
    await sees(page, 'Code, in 1 step');
    held.release();
    await sees(page, /^polled$/);
  });

  test('each user sees their own work and drafts', async () => {
    const api = await serverWith([answering('hers'), answering('his')], { authenticate: byName });
    const hers = await api.as('ann').start({ task: 'Ann asks.', conversation: 'chat' });
    await api.ended(hers);
    await api.ended(await api.as('bob').start({ task: 'Bob asks.', conversation: 'chat' }));

    const page = await open(linkTo(api.as('ann')));
    await page.getByLabel('Task', { exact: true }).fill('A secret draft');
    await link(page, 'Ann asks.').waitFor();
    await page.goto(linkTo(api.as('bob')));
    await link(page, 'Bob asks.').click();
    await sees(page, /^his$/);
    expect(await page.getByText(/Ann asks|hers/).count()).toBe(0);
    await page.goto(`${api.url}/#/runs/${hers}`);
    await sees(page, 'This is not here');
    await link(page, 'New task').click();
    expect(await page.getByLabel('Task', { exact: true }).inputValue()).toBe('');

    await page.goto(linkTo(api));
    await link(page, 'History').click();
    await sees(page.getByRole('link', { name: /Ann asks/ }), /· ann/);
    await sees(page.getByRole('link', { name: /Bob asks/ }), /· bob/);
  });

  test('says what is empty or wrong, and recovers', async () => {
    const held = heldReply('');
    const api = await serverWith([held.reply, new Error('the model is down'), answering('back')]);
    const page = await open(`${api.url}/#token=wrong`);
    await sees(page, 'refused that token');
    await look(page, 'sign-in');
    await page.getByLabel('Token').fill(api.token);
    await button(page, 'Connect').click();

    const empty = {
      Tools: 'No saved tools',
      Workflows: 'No workflows',
      History: 'Nothing here yet',
    };
    for (const [section, text] of Object.entries(empty)) {
      await link(page, section).click();
      await sees(page, text);
    }
    await look(page, 'empty');
    await page.goto(`${api.url}/#/runs/nope`);
    await sees(page, 'This is not here');
    expect(await page.locator('main').textContent()).not.toContain('/v1');

    await page.goto(`${api.url}/#/runs/${await api.start()}`);
    await held.asked;
    await button(page, 'Stop').click();
    await button(page, 'Resume').click();
    await sees(page.getByRole('alert'), 'the model is down');
    await look(page, 'failed');

    await page.context().setOffline(true);
    await sees(page, 'cannot be reached');
    await page.context().setOffline(false);
    await page.getByText('cannot be reached').waitFor({ state: 'detached' });
    await button(page, 'Try again').click();
    await sees(page, /^back$/);
    await expect.poll(() => page.getByRole('alert').count()).toBe(0);
  });
});
