/** Provokes each message that the manual quotes in a `text message` block. */
import { once } from 'node:events';
import { cpSync, writeFileSync } from 'node:fs';
import { get } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { importOptional, messageOf } from '../../src/core/errors.js';
import { Agent, type AgentOptions, createSandbox, openStore, tool } from '../../src/index.js';
import { serve } from '../../src/server.js';
import { scriptedModel } from '../../src/testing.js';
import { python } from '../support/agents.js';
import { serveChats } from '../support/chats.js';
import { gate } from '../support/gate.js';
import { type ErrorReply, startModelServer } from '../support/model-server.js';
import { BUILT_COMMAND, BUILT_ENTRY, start } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { PAGES } from './pages.js';

const SNIPPETS = PAGES.flatMap(({ snippets }) => snippets);

const pay = tool({ name: 'pay', description: 'Pays.', needsApproval: true, execute: () => 1 });

/** What provokes the messages of each section. */
const PROVOKERS: Record<string, () => Promise<string[]>> = {
  async 'docs/tutorial.md'() {
    const data = SNIPPETS.map(({ code }) => /invoices.csv <<'END'\n(.*)END/s.exec(code)?.[1]).join(
      '',
    );
    const euroRate = tool({
      name: 'euro_rate',
      description: 'What one unit of a currency is worth in euros.',
      input: z.object({ currency: z.enum(['EUR', 'GBP', 'USD']) }),
      output: z.number(),
      execute: () => 1,
    });
    const model = scriptedModel([python('final_answer(1)')]);
    await agentWith({ model, tools: [euroRate] }).run('Add up.', {
      files: [{ name: 'invoices.csv', data }],
    });
    return model.requests.flat().map(({ content }) => content);
  },

  async 'docs/troubleshooting.md#installing-and-starting'() {
    const install = 'a-package-that-is-absent';
    const missing = Object.assign(new Error('Not found.'), { code: 'ERR_MODULE_NOT_FOUND' });
    return [
      await failureOf(importOptional(() => Promise.reject(missing), { install, neededBy: 'This' })),
    ];
  },

  async 'docs/troubleshooting.md#the-model'() {
    return [
      await printedBy(['run', 'Hello', '--model', 'gpt-4o']),
      await printedBy(['run', 'Hello', '--model', 'openai/gpt-6-luna']),
      await refusedWith({ status: 401 }),
      await refusedWith({ status: 503, headers: { 'retry-after-ms': '1' } }),
      await refusedWith({ status: 400, code: 'context_length_exceeded' }),
      await failureOf(agentWith({}).run('Hello')),
    ];
  },

  async 'docs/troubleshooting.md#the-run'() {
    const model = scriptedModel([python('pay()'), python('final_answer(1)')]);
    await agentWith({ model, tools: [pay] }).run('Pay.');
    return model.requests.flat().map(({ content }) => content);
  },

  async 'docs/troubleshooting.md#the-code'() {
    const sandbox = await createSandbox({ limits: { memoryMb: 128, diskMb: 1 } });
    onTestFinished(() => sandbox.close());
    const kernel = await sandbox.open();
    const cells = [
      await kernel.run('import pandas'),
      await kernel.run('open("sales.csv")'),
      await kernel.run('while True: pass', { timeoutMs: 100 }),
      await kernel.run('bytearray(10 ** 9)'),
      await kernel.run('open("big", "wb").write(bytes(10 ** 7))'),
    ];
    return cells.map(({ error }) => error?.traceback ?? '');
  },

  async 'docs/troubleshooting.md#the-sandbox'() {
    const empty = scratchFolder();
    const small = agentWith({ sandbox: { limits: { diskMb: 1 } } });
    const files = [{ name: 'big.csv', data: new Uint8Array(2 ** 21) }];
    return [
      await printedBy(['doctor'], { PATH: empty, CODEWRIGHT_TEST_LANDLOCK_ABI: '0' }),
      await printedBy(['doctor', '--backend', 'docker'], {
        DOCKER_HOST: `unix://${empty}/none.sock`,
      }),
      await failureOf(small.run('Read it.', { files })),
    ];
  },

  async 'docs/troubleshooting.md#resuming'() {
    const store = await newStore();
    const messages: string[] = [];
    const resumeMeanwhile = async () => {
      messages.push(await failureOf(agentWith({ store }).resume('paying')));
      return python('pay()');
    };
    const model = scriptedModel([resumeMeanwhile]);
    await agentWith({ model, store, tools: [pay] }).run('Pay.', { runId: 'paying' });

    const notAStore = join(scratchFolder(), 'notes.txt');
    writeFileSync(notAStore, 'These are notes. '.repeat(20));
    return [
      ...messages,
      await failureOf(agentWith({ store }).resume('another')),
      await failureOf(agentWith({ store }).resume('paying')),
      await failureOf(openStore(notAStore)),
    ];
  },

  async 'docs/troubleshooting.md#the-server'() {
    const agent = agentWith({ store: await newStore() });
    const server = await serve({ agent, port: 0 });
    onTestFinished(() => server.close());
    const url = new URL('/v1/runs', server.url);
    const answerTo = async (host: string) => {
      const [response] = await once(get(url, { headers: { host } }), 'response');
      return text(response);
    };
    return [
      await failureOf(serve({ agent, port: Number(url.port) })),
      await answerTo(url.host),
      await answerTo('agents.example'),
    ];
  },

  async 'docs/troubleshooting.md#in-an-app'() {
    const { open, opened } = gate();
    const model = scriptedModel([() => opened.then(() => new Error('No.'))]);
    const { post } = await serveChats(agentWith({ model, store: await newStore() }));
    const say = (id: string) =>
      post({ id: 'c1', messages: [{ id, role: 'user', parts: [{ type: 'text', text: 'Go.' }] }] });
    const responses = [await say('first'), await say('second')];
    open();

    const cwd = scratchFolder();
    cpSync('dist/stand-ins', cwd, { recursive: true });
    writeFileSync(join(cwd, 'package.json'), '{ "type": "module" }');
    const asBun = `process.versions.bun = '1';
      await (await import(${JSON.stringify(BUILT_ENTRY)})).createSandbox({ backend: 'wasm' });`;
    return [
      ...(await Promise.all(responses.map((response) => response.text()))),
      (await start(['index.js'], { cwd }).finished).stderr,
      (await start(['--input-type=module', '--eval', asBun]).finished).stderr,
    ];
  },
};

const QUOTES = SNIPPETS.filter(({ kind }) => kind === 'text message');

test.for([...new Set(QUOTES.map(({ section }) => section))])(
  '%s quotes real messages',
  async (name, { skip }) => {
    skip(name.endsWith('#the-sandbox') && process.platform !== 'linux', 'bubblewrap is for Linux');
    const messages = (await PROVOKERS[name]?.())?.join('\n');
    for (const { code } of QUOTES.filter(({ section }) => section === name)) {
      const parts = code
        .trimEnd()
        .split('…')
        .map((part) => part.replace(/[^\w ]/g, '\\$&'));
      expect.soft(messages).toMatch(new RegExp(parts.join('.*')));
    }
  },
);

function agentWith(options: AgentOptions): Agent {
  const agent = new Agent({ model: scriptedModel([]), onProgress() {}, ...options });
  onTestFinished(() => agent.close());
  return agent;
}

async function newStore() {
  const store = await openStore(join(scratchFolder(), 'runs.db'));
  onTestFinished(() => store.close());
  return store;
}

function failureOf(work: Promise<unknown>): Promise<string> {
  return work.then(() => 'It did not fail.', messageOf);
}

async function refusedWith(reply: ErrorReply): Promise<string> {
  const server = await startModelServer(Array.from({ length: 9 }, () => reply));
  onTestFinished(server.close);
  return failureOf(agentWith({ model: server.model }).run('Hello'));
}

async function printedBy(args: string[], env: Record<string, string> = {}): Promise<string> {
  const { stdout, stderr } = await start([BUILT_COMMAND, ...args], { cwd: scratchFolder(), env })
    .finished;
  return stdout + stderr;
}
