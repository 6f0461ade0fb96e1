import { generateText, type ModelMessage, stepCountIs, streamText } from 'ai';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import {
  type CodeToolOptions,
  type ConversationCodeTool,
  createCodeTool,
  createSandbox,
  type Sandbox,
  tool,
} from '../../src/index.js';
import { modelRunning, shownTo } from './scripted-model.js';

const real = await createSandbox();
afterAll(() => real.close());

const UNKNOWN = expect.stringContaining('NameError');
const LOST = expect.stringMatching(/^The interpreter has been restarted.*NameError/s);

/** A code tool, and a count of its kernels. */
async function codeTool(options?: CodeToolOptions) {
  const count = { open: new Set<object>(), most: 0 };
  const sandbox: Sandbox = {
    ...real,
    async open(given) {
      const kernel = await real.open(given);
      count.most = Math.max(count.most, count.open.add(kernel).size);
      const close = kernel.close.bind(kernel);
      kernel.close = () => close().then(() => void count.open.delete(kernel));
      return kernel;
    },
  };
  const runCode = await createCodeTool({ sandbox, ...options });
  onTestFinished(runCode.close);
  return { runCode, count };
}

/** A chat whose history is kept as JSON. Each turn gives what the model was last shown. */
function chatWith(runCode: ConversationCodeTool, history: ModelMessage[] = []) {
  async function turn(...steps: (string | string[])[]) {
    history.push({ role: 'user', content: 'Go.' });
    const model = modelRunning(...steps);
    const loop = { model, messages: history, tools: { runCode }, stopWhen: stepCountIs(9) };
    const result = await generateText(loop);
    // Version 7 has the messages of all steps under a new name.
    const added = Reflect.get(result, 'responseMessages') ?? result.response.messages;
    history.push(...JSON.parse(JSON.stringify(added)));
    return shownTo(model).at(-1);
  }
  return Object.assign(turn, { history });
}

/** A tool whose calls wait until they are let go. */
function gate() {
  const waiting: (() => void)[] = [];
  const execute = () => new Promise<void>((resolve) => waiting.push(resolve));
  return { waiting, wait: tool({ name: 'wait', description: 'Waits.', execute }) };
}

test('one tool keeps apart conversations that begin alike, at once and over turns', async () => {
  const { runCode } = await codeTool();
  const [ann, bob] = [chatWith(runCode), chatWith(runCode)];

  await Promise.all([ann('x = "ann"', 'open("ann.txt", "w").close()'), bob('x = "bob"')]);
  expect(await ann('x')).toBe("Output:\n'ann'");
  expect(await bob('import os\nx, os.listdir()')).toBe("Output:\n('bob', [])");
  expect(await chatWith(runCode)('x')).toEqual(UNKNOWN);
});

test('the calls of one reply share a kernel, streamed or not', async () => {
  const { runCode, count } = await codeTool();
  const steps = [['x = 1', 'y = 2'], ['x += 10', 'y += 20'], 'x + y'];
  expect(await chatWith(runCode)(...steps)).toBe('Output:\n33');

  const model = modelRunning(...steps);
  await streamText({ model, prompt: 'Go.', tools: { runCode }, stopWhen: stepCountIs(9) }).text;
  expect(shownTo(model).at(-1)).toBe('Output:\n33');
  expect(count.most).toBe(2);
});

test('a copy of a history never sees what the original did next', async () => {
  const { runCode } = await codeTool();
  const original = chatWith(runCode);
  await original('x = 1');
  const copy = chatWith(runCode, structuredClone(original.history));

  await original('secret = 2');
  expect(await copy('secret')).toEqual(LOST);
  expect(await copy('secret = 3\nsecret')).toBe('Output:\n3');
  expect(await original('secret')).toBe('Output:\n2');
});

test('a turn that is stopped leaves the conversation its kernel', async () => {
  const stop = new AbortController();
  const halt = tool({ name: 'halt', description: 'Stops.', execute: () => stop.abort() });
  const { runCode } = await codeTool({ tools: [halt] });
  const chat = chatWith(runCode);
  await chat('x = 1');

  const stopped = generateText({
    model: modelRunning('halt()\nwhile True: pass'),
    messages: [...chat.history, { role: 'user', content: 'Loop.' }],
    tools: { runCode },
    abortSignal: stop.signal,
  });
  await Promise.allSettled([stopped]);
  expect(await chat('x')).toBe('Output:\n1');
});

test('all conversations begin with what the program prepared, and `kernel` is the latest', async () => {
  const { runCode } = await codeTool();
  const { kernel } = runCode;
  await kernel.writeFile('a.txt', 'old');
  await kernel.run('rows = [1]\nopen("a.txt", "w").write("A")');
  const cell = 'rows.append(2)\nopen("out.txt", "w").write(open("a.txt").read() + repr(rows))';
  const output = async (from = kernel) => Buffer.from(await from.readFile('out.txt')).toString();

  await chatWith(runCode)(cell);
  expect(await output()).toBe('A[1, 2]');

  await kernel.writeFile('a.txt', 'B');
  await chatWith(runCode)(cell);
  expect(await output()).toBe('B[1, 2]');

  const named = runCode.forConversation('ann');
  await chatWith(named)(cell);
  expect(await output(named.kernel)).toBe('B[1, 2]');
});

test('`shared` gives every prompt the one kernel', async () => {
  const { runCode, count } = await codeTool({ shared: true });
  await chatWith(runCode)('x = 1');
  expect(await chatWith(runCode)('x')).toBe('Output:\n1');
  expect(count.most).toBe(1);
});

test('a named conversation goes by its id alone, and has its own files', async () => {
  const { runCode } = await codeTool();
  await runCode.forConversation('ann').kernel.writeFile('mine.txt', 'ann');
  const ann = chatWith(runCode.forConversation('ann'));
  await ann('x = open("mine.txt").read()');

  expect(await chatWith(runCode.forConversation('ann'))('x')).toBe("Output:\n'ann'");
  const bob = runCode.forConversation('bob');
  expect(await chatWith(bob, structuredClone(ann.history))('x')).toEqual(LOST);
  expect(await chatWith(runCode, structuredClone(ann.history))('x')).toEqual(LOST);
  await expect(bob.kernel.readFile('mine.txt')).rejects.toThrow(/mine\.txt/);

  await runCode.forConversation('ann').close();
  expect(await ann('x')).toEqual(LOST);
});

test('a named conversation that comes back from elsewhere gets no stale variables', async () => {
  const [here, there] = [await codeTool({ maxKernels: 2 }), await codeTool()];
  const named = here.runCode.forConversation('ann');
  const chat = chatWith(named);
  await chat('price = 1');
  await chatWith(there.runCode.forConversation('ann'), chat.history)('price = 2');

  await named.kernel.writeFile('new.txt', 'upload');
  expect(await chat('price')).toEqual(LOST);
  expect(await chat('open("new.txt").read()')).toBe("Output:\n'upload'");

  await chatWith(there.runCode.forConversation('ann'), chat.history)('price = 3');
  expect(await chat(['a = 1', 'b = 2'], 'a + b')).toBe('Output:\n3');
  expect(here.count.most).toBe(2);
});

test('a named conversation keeps its kernel if its history is cut, or has another code tool', async () => {
  const [{ runCode }, other] = [await codeTool(), await codeTool()];
  const chat = chatWith(runCode.forConversation('ann'));
  await chat('x = 1');
  const earlier = structuredClone(chat.history);
  await chat('x = 2');

  const result = await other.runCode.forConversation('ann').execute({ code: '0' });
  const output = other.runCode.toModelOutput({ output: result });
  const content = [{ type: 'tool-result', toolCallId: 'c', toolName: 'other', output }];
  const messages = [...earlier, { role: 'tool', content }];
  const again = await runCode.forConversation('ann').execute({ code: 'x' }, { messages });
  expect(again.observation).toBe('Output:\n2');
});

test('tools and approvals learn whose conversation it is', async () => {
  const whoami = tool({
    name: 'whoami',
    description: 'The user.',
    needsApproval: (_, { context }) => context !== 'admin',
    execute: (_, { context }) => context,
  });
  const { runCode } = await codeTool({ tools: [whoami] });
  const onApproval = () => ({ approved: true });
  const ask = (context: string, more = {}) =>
    chatWith(runCode.forConversation(context, { context, ...more }))('whoami()');

  expect(await Promise.all([ask('admin'), ask('ann', { onApproval }), ask('bob')])).toEqual([
    "Output:\n'admin'",
    `Output:\n'ann'\n\nThese approved calls were run:\n- 1 × whoami: returned`,
    expect.stringContaining('denied'),
  ]);
  for (const call of [{ experimental_context: 'admin' }, { context: 'admin' }]) {
    expect((await runCode.execute({ code: 'whoami()' }, call)).value).toBe("'admin'");
  }
});

test('at the limit the longest unused kernel is closed, and its model is told', async () => {
  const { runCode, count } = await codeTool({ maxKernels: 3 });
  const chat = (id: string) => chatWith(runCode.forConversation(id));
  const [ann, bob, cy] = [chat('ann'), chat('bob'), chat('cy')];

  for (const each of [ann, bob, ann, cy]) await each('x = 1');
  expect(await ann('x')).toBe('Output:\n1');
  expect(await bob('x')).toEqual(LOST);
  expect(count.most).toBe(3);
});

test('when all kernels are busy a call waits, unless it is stopped or the tool closes', async () => {
  const { waiting, wait } = gate();
  const { runCode, count } = await codeTool({ maxKernels: 2, tools: [wait] });
  const run = (id: string, code: string, abortSignal?: AbortSignal) =>
    runCode.forConversation(id).execute({ code }, { abortSignal });

  const first = run('ann', 'wait()');
  await expect.poll(() => waiting.length).toBe(1);
  const stop = new AbortController();
  const [stopped, second] = [run('bob', '1', stop.signal), run('cy', 'wait()')];
  stop.abort(new Error('stopped'));
  await expect(stopped).rejects.toThrow('stopped');

  waiting[0]?.();
  expect((await first).status).toBe('ok');
  await expect.poll(() => waiting.length).toBe(2);

  const ends = Promise.allSettled([run('dee', '1'), second]);
  await runCode.close();
  expect((await ends)[0]).toMatchObject({ reason: { code: 'closed' } });
  expect(count).toEqual({ open: new Set(), most: 2 });
});

test("idle kernels are closed, but for the program's own", async () => {
  const { runCode, count } = await codeTool({ idleMs: 1 });
  const [ann, bob] = [chatWith(runCode), chatWith(runCode)];
  await ann('x = 1');
  await bob('x = 2');

  await expect.poll(() => count.open.size).toBe(1);
  expect((await runCode.kernel.run('x')).value).toBe('2');
  expect(await ann('x')).toEqual(LOST);
});

test('bad options and ids are refused', async () => {
  await expect(createCodeTool({ maxKernels: 1 })).rejects.toThrow(/maxKernels/);
  const { runCode } = await codeTool();
  expect(() => runCode.forConversation('')).toThrow(/forConversation: expected 1 to 200/);
  // @ts-expect-error A missing id must not become one that all users share.
  expect(() => runCode.forConversation(undefined)).toThrow(/forConversation/);
});
