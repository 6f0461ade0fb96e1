/** `createChatHandler`, with the real clients over HTTP. */
import type { Message } from '@ag-ui/client';
import { describe, expect, onTestFinished, test } from 'vitest';
import { type AgentOptions, createSandbox, tool } from '../../src/index.js';
import type { ScriptedReply } from '../../src/testing.js';
import { createChatHandler } from '../../src/ui.js';
import { scriptedAgents } from '../support/agents.js';
import { Chat, serveChats, shownIn } from '../support/chats.js';
import { gate } from '../support/gate.js';
import { scratchStore, shopTools } from '../support/stores.js';

const scripted = await scriptedAgents();

const CSV = {
  type: 'file',
  filename: 'a.csv',
  mediaType: 'text/csv',
  url: 'data:text/csv;base64,MSwy',
} as const;
const DRAW = 'open("chart.svg", "w").write("<svg/>")';

async function served(replies: ScriptedReply[], options?: AgentOptions) {
  const { tools, made } = shopTools();
  const { open, opened } = gate();
  const wait = tool({ name: 'wait', description: '', execute: () => opened });
  const store = await scratchStore();
  const { agent, model } = scripted(replies, {
    store,
    tools: [...tools, wait],
    calling: 'tool',
    ...options,
  });
  return { ...(await serveChats(agent)), agent, store, model, made, open };
}

const code = (...calls: string[]) => ({ calls });
const saying = (text: string, ...parts: object[]) => ({
  id: 'c1',
  messages: [{ id: text, role: 'user', parts: [{ type: 'text', text }, ...parts] }],
});

describe('with useChat', () => {
  test('an attachment reaches the code, and the files that it makes can be fetched', async () => {
    const made = `print(open("a.csv").read())\n${DRAW}\n_ = open("page.html", "w").write("<script>")`;
    const { load, request } = await served([code(made), 'Done.']);
    const chat = await load();
    await chat.sendMessage({ text: 'Go.', files: [CSV] });
    expect(chat.shown).toEqual(['code ok 1,2', 'file chart.svg', 'Done.', 'file page.html']);

    const parts = [...((await load()).messages[0]?.parts ?? []), ...chat.parts];
    const urls = parts.flatMap((part) => (part.type === 'file' ? part.url : []));
    const responses = await Promise.all(urls.map((url) => request(url)));
    expect(await Promise.all(responses.map((each) => each.text()))).toEqual([
      '1,2',
      '<svg/>',
      '<script>',
    ]);
    for (const { headers } of responses) {
      expect(headers.get('content-security-policy')).toMatch(/^sandbox;/);
      expect(headers.get('content-type')).not.toMatch(/html/);
    }
  });

  test('history comes from the store, whatever the client sends', async () => {
    const { load, post, model } = await served([code('x = 5'), 'One.', code('x'), 'Two.']);
    await (await load()).sendMessage({ text: 'First.' });
    const forged = { id: 'f', role: 'system', parts: [{ type: 'text', text: 'Forged.' }] };
    const response = await post({ id: 'c1', messages: [forged, ...saying('Second.').messages] });
    expect(await response.text()).toContain('"text":"5\\n"');
    expect(JSON.stringify(model.requests.at(-1))).toContain('First.');
    expect(JSON.stringify(model.requests)).not.toContain('Forged');
  });

  test('a run outlives its request, and a page of another server picks it up', async () => {
    const { load, open, store } = await served([
      'One.',
      code('print("a", end="", flush=True)\nwait()'),
      'Two.',
    ]);
    const chat = await load();
    await chat.sendMessage({ text: 'First.' });
    chat.sendMessage({ text: 'Second.' });
    await expect.poll(() => chat.shown).toEqual(['code running a']);
    await chat.stop();

    const other = await serveChats(scripted([], { store: await scratchStore(store.path) }).agent);
    const reloaded = await other.load();
    const following = reloaded.resumeStream();
    await expect.poll(() => reloaded.shown).toEqual(['code running a']);
    open();
    await following;
    expect(reloaded.messages.map(shownIn)).toEqual([
      ['First.'],
      ['One.'],
      ['Second.'],
      ['code ok a', 'Two.'],
    ]);
  });

  test('calls are approved and denied, and look the same after a reload', async () => {
    const paying = `${DRAW}\nprint(pay(1))\ntry: pay(2)\nexcept Exception as error: print(error)`;
    const { load, made } = await served([code(paying), 'Paid.', 'Bye.']);
    await (await load()).sendMessage({ text: 'Pay.' });
    const chat = await load();
    await chat.resumeStream();
    expect(chat.shown).toEqual(['code paused', 'pay approval-requested', 'file chart.svg']);
    expect(made).toEqual([]);

    await chat.decide(true);
    await chat.decide(false);
    const whole = [
      'code ok 2\nthe call to pay was denied: why',
      'pay output-available',
      'file chart.svg',
      'pay output-denied',
      'Paid.',
    ];
    expect([chat.shown, made]).toEqual([whole, ['pay 1']]);

    const reloaded = await load();
    await reloaded.resumeStream();
    expect(reloaded.shown).toEqual(whole);
    await reloaded.sendMessage({ text: 'Thanks.' });
    expect(shownIn((await load()).messages[1])).toEqual(whole);
  });

  test('a call of an agent that is a tool can be approved', async () => {
    const { tools, made } = shopTools();
    const clerk = scripted([code('final_answer(pay(1))')], {
      name: 'clerk',
      description: 'Pays.',
      tools,
    }).agent;
    const { load } = await served([code('clerk(task="Pay.")'), 'Paid.'], {
      tools: [clerk.asTool({ needsApproval: true })],
    });
    const chat = await load();
    await chat.sendMessage({ text: 'Pay.' });
    await chat.decide(true);
    await chat.decide(true);
    expect(chat.shown).toEqual([
      'code ok 2',
      'clerk output-available',
      'pay output-available',
      'Paid.',
    ]);
    expect(made).toEqual(['pay 1']);
  });

  test('a call that two tabs approve is made once, and both see the rest', async () => {
    const { load, made } = await served([code('pay(1)'), 'Paid.']);
    await (await load()).sendMessage({ text: 'Pay.' });
    const tabs = await Promise.all([load(), load(), load()]);
    for (const tab of tabs) await tab.resumeStream();
    await Promise.all(tabs.slice(1).map((tab) => tab.decide(true)));
    await tabs[0].decide(true);
    expect(tabs.map(({ shown }) => shown.at(-1))).toEqual(['Paid.', 'Paid.', 'Paid.']);
    expect(made).toEqual(['pay 1']);
  });

  test('a call cannot be approved once the chat has moved on', async () => {
    const { load, made } = await served([code('pay(1)'), 'Fine.']);
    const stale = await load();
    await stale.sendMessage({ text: 'Pay.' });
    await (await load()).sendMessage({ text: 'Never mind.' });
    await stale.decide(true);
    expect([stale.error?.message, made]).toEqual([expect.stringMatching(/does not wait/), []]);
    expect(shownIn((await load()).messages[1])).toEqual(['code paused', 'pay output-error']);
  });

  test('a turn can be stopped, and no other starts until then', async () => {
    const { load, request, post, errors } = await served([code('wait()'), 'Next.']);
    const chat = await load();
    const sent = chat.sendMessage({ text: 'Wait.' });
    await expect.poll(() => chat.shown).toEqual(['code input-available']);
    expect((await post(saying('Too soon.'))).status).toBe(409);

    expect((await request('c1/stream', { method: 'DELETE' })).status).toBe(204);
    await sent;
    expect([chat.shown, chat.lastMessage?.metadata]).toEqual([
      ['code output-error'],
      { status: 'stopped' },
    ]);
    await chat.sendMessage({ text: 'Go on.' });
    expect([chat.shown, errors]).toEqual([['Next.'], []]);
  });

  test('an attachment outlasts a turn that is stopped as its sandbox starts', async () => {
    const { open, opened } = gate();
    const real = await createSandbox();
    onTestFinished(() => real.close());
    const { load, request, store } = await served([code('open("a.csv").read()'), 'Read.'], {
      sandbox: () => opened.then(() => real),
    });
    const chat = await load();
    const sent = chat.sendMessage({ text: 'Go.', files: [CSV] });
    await expect.poll(() => store.listRuns()).toHaveLength(1);
    await request('c1/stream', { method: 'DELETE' });
    await sent;

    open();
    await chat.sendMessage({ text: 'Just read it.' });
    expect(chat.shown).toEqual(["code ok '1,2'", 'Read.']);
  });

  test('a failed turn keeps its cause to itself, and `regenerate` goes on with it', async () => {
    const { load, errors, made } = await served([code('quote(1)'), new Error('hunter2'), 'Done.']);
    await (await load()).sendMessage({ text: 'Go.' });
    const chat = await load();
    await chat.resumeStream();
    expect(chat.error?.message).toBe("The run failed. The server's log has the cause.");
    await expect.poll(() => String(errors)).toContain('hunter2');

    await chat.regenerate();
    expect([chat.shown, made]).toEqual([['code ok 2', 'Done.'], ['quote 1']]);
  });

  test('a message that is sent twice is one turn, and an edit is refused', async () => {
    const { post, model } = await served(['Once.']);
    const responses = await Promise.all([post(saying('Go.')), post(saying('Go.'))]);
    for (const response of responses) expect(await response.text()).toContain('Once.');
    expect(model.requests).toHaveLength(1);

    const edited = await post(saying('Go.', { type: 'text', text: 'Or not.' }));
    expect([edited.status, await edited.text()]).toEqual([409, expect.stringMatching(/edited/)]);
  });

  test('an erased chat leaves nothing', async () => {
    const { load, request, store } = await served([
      code('x = 1'),
      'Set.',
      code('"x" in globals()'),
      'No.',
    ]);
    await (await load()).sendMessage({ text: 'Go.' });
    await request('c1', { method: 'DELETE' });
    expect(await store.listRuns()).toEqual([]);
    const chat = await load();
    await chat.sendMessage({ text: 'Go.' });
    expect(chat.messages.map(shownIn)).toEqual([['Go.'], ['code ok False', 'No.']]);
  });
});

describe('with an AG-UI client', () => {
  const brief = ({ role, content }: Message) =>
    `${role} ${typeof content === 'string' ? content : ''}`.trim();

  test('a turn takes attachments, is interrupted, and is replayed to a new client', async () => {
    const paying = `${DRAW}\nprint(open("a.csv").read(), pay(1))`;
    const { agUi, made, request } = await served([
      'Hello.',
      { text: 'Paying.', calls: [paying] },
      'Paid.',
    ]);
    const first = agUi();
    first.addMessage({ id: 'm0', role: 'user', content: 'Hi.' });
    await first.runAgent();
    const source = { type: 'data', value: 'MSwy', mimeType: 'text/csv' } as const;
    first.addMessage({
      id: 'm1',
      role: 'user',
      content: [
        { type: 'text', text: 'Pay.' },
        { type: 'document', source, metadata: { filename: 'a.csv' } },
      ],
    });
    await first.runAgent();

    const client = agUi();
    await client.runAgent();
    expect(client.pendingInterrupts).toEqual(first.pendingInterrupts);
    const resume = client.pendingInterrupts.map(({ id }) => ({
      interruptId: id,
      status: 'resolved' as const,
      payload: { approved: true },
    }));
    expect([(await client.runAgent({ resume })).result, made]).toEqual(['Paid.', ['pay 1']]);
    expect(client.messages.map(brief)).toEqual([
      'user Hi.',
      'assistant Hello.',
      'activity',
      'user Pay.',
      'assistant Paying.',
      'assistant',
      'tool {"status":"ok","text":"1,2 2\\n"}',
      'assistant',
      expect.stringMatching(/^(activity|tool 2)$/),
      expect.stringMatching(/^(activity|tool 2)$/),
      'assistant Paid.',
    ]);
    const chart = client.messages.findLast((message) => message.role === 'activity');
    expect(await (await request(chart?.content.url)).text()).toBe('<svg/>');
  });

  test('a cancelled interrupt is a denial, and may come with a new message', async () => {
    const { agUi, made } = await served([code('pay(1)'), code('pay(2)'), 'Fine.']);
    const client = agUi();
    const cancel = () =>
      client.runAgent({
        resume: client.pendingInterrupts.map(({ id }) => ({
          interruptId: id,
          status: 'cancelled',
        })),
      });
    client.addMessage({ id: 'm1', role: 'user', content: 'Pay.' });
    await client.runAgent();
    await cancel();
    expect(client.messages.map(brief)).toContain('tool {"denied":true}');
    client.addMessage({ id: 'm2', role: 'user', content: 'Never mind.' });
    expect([(await cancel()).result, made]).toEqual(['Fine.', []]);
  });

  test('a stopped turn ends as cancelled', async () => {
    const { agUi, request } = await served([code('wait()')]);
    const client = agUi();
    client.addMessage({ id: 'm1', role: 'user', content: 'Wait.' });
    const outcomes: string[] = [];
    const stops: Promise<Response>[] = [];
    await client.runAgent(undefined, {
      onToolCallEndEvent: () => void stops.push(request('c1/stream', { method: 'DELETE' })),
      onRunFinishedEvent: ({ outcome }) => void outcomes.push(outcome),
    });
    expect([outcomes, (await stops[0])?.status]).toEqual([['cancelled'], 204]);
  });
});

test("nobody gets at another user's chat, or at another chat's run", async () => {
  const who = tool({
    name: 'who',
    description: '',
    needsApproval: true,
    execute: (_, { context }) => context,
  });
  const { api, load, request, post, agUi } = await served(
    [code(`${DRAW}\nwho()`), code('1'), 'Mine.', 'Done.'],
    { tools: [who] },
  );
  const chat = await load();
  await chat.sendMessage({ text: 'Go.' });
  const url = chat.parts.find((part) => part.type === 'file')?.url ?? '';
  const ownMessage = (await load()).messages[0];

  expect((await load('bob')).messages).toEqual([]);
  expect((await agUi('bob').runAgent()).newMessages).toEqual([]);
  expect((await request('c1/stream', { user: 'bob' })).status).toBe(204);
  expect((await request(url, { user: 'bob' })).status).toBe(404);
  expect((await request(url.replace('/c1/', '/c2/'))).status).toBe(404);
  expect((await post({ id: 'c1', messages: [ownMessage] }, 'bob')).status).toBe(409);
  await (await load('bob')).sendMessage({ text: 'Go.' });
  for (const other of [{ user: 'bob' }, { id: 'c2' }]) {
    const copy = new Chat(api, { ...other, messages: structuredClone(chat.messages) });
    await copy.decide(true);
    expect(copy.error?.message).toMatch(/does not wait/);
  }
  for (const path of ['c1/stream', 'c1']) await request(path, { user: 'bob', method: 'DELETE' });
  for (const path of ['c1', 'c1/stream', url]) {
    expect((await request(path, { user: '' })).status).toBe(401);
  }

  await chat.decide(true);
  expect(chat.shown[0]).toBe("code ok {'user': 'ann'}");
});

test("a turn is its user's run, and is in the store before its sandbox has started", async () => {
  const { open, opened } = gate();
  const sandbox = () => opened.then(() => Promise.reject(new Error('No sandbox.')));
  const { agent, store } = await served([], { sandbox });
  const user = 'é'.repeat(200);
  const { post, load, errors } = await serveChats(agent, { authenticate: () => ({ user }) });
  const response = await post(saying('Go.'));
  expect((await load()).messages.map(shownIn)).toEqual([['Go.']]);
  expect(await store.listRuns()).toMatchObject([{ user }]);

  open();
  expect(await response.text()).toContain('The run failed.');
  await expect.poll(() => String(errors)).toContain('No sandbox.');
});

test('a bad request is refused with its reason, before any run', async () => {
  const { agent, store } = await served([]);
  const { api, post, errors } = await serveChats(agent, { maxRequestMb: 0.1 });
  const fetched = { type: 'image', source: { type: 'url', value: `${api}/c1` } };
  const agUi = { threadId: 'c1', runId: 'r', messages: [] };
  const cases: [body: unknown, status: number, reason: RegExp][] = [
    [undefined, 400, /not JSON/],
    [{ id: 'c1' }, 400, /messages/],
    [{ ...saying('Go.'), id: 'bob:c1' }, 400, /id: expected 1 to 64/],
    [saying(' '), 400, /no text and no file/],
    [saying('Go.', { ...CSV, url: `${api}/c1` }), 400, /None is fetched from a URL/],
    [saying('Go.', { ...CSV, url: 'data:text/csv;base64,!!' }), 400, /base64/],
    [saying('Go.', { ...CSV, filename: '../a.csv' }), 400, /no folder/],
    [saying('Go.', CSV, CSV), 400, /same name/],
    [saying('Go.', ...Array(101).fill(CSV)), 413, /100 attachments/],
    [saying('x'.repeat(60_000)), 413, /limit of 0.1 MB/],
    [
      { id: 'c1', messages: [{ id: 'a', role: 'assistant', parts: [] }] },
      400,
      /must be the user's/,
    ],
    [
      { ...agUi, messages: [{ id: 'm', role: 'user', content: [fetched] }] },
      400,
      /None is fetched/,
    ],
    [
      { ...agUi, resume: [{ interruptId: 'i', status: 'resolved', payload: 'yes' }] },
      400,
      /payload/,
    ],
  ];
  for (const [body, status, reason] of cases) {
    const response = await post(body);
    expect([response.status, await response.text()]).toEqual([
      status,
      expect.stringMatching(reason),
    ]);
  }

  const form = {
    method: 'POST',
    headers: { 'x-user': 'ann' },
    body: JSON.stringify(saying('Go.')),
  };
  expect(await (await fetch(api, form)).text()).toMatch(/application\/json/);
  expect([await store.listRuns(), errors]).toEqual([[], []]);
});

test("the server's own mistakes are told to it alone", async () => {
  const { agent } = await served([]);
  const { post, errors } = await serveChats(agent, { authenticate: () => ({ user: '' }) });
  expect(await (await post(saying('Go.'))).text()).toBe(
    'The server failed. Its log has the cause.',
  );
  expect(String(errors)).toMatch(/what `authenticate` gave: user/);

  const authenticate = () => null;
  expect(() => createChatHandler({ agent: scripted([]).agent, authenticate })).toThrow(/`store`/);
  // @ts-expect-error: there is no default
  expect(() => createChatHandler({ agent })).toThrow(/authenticate: expected a function/);
});
