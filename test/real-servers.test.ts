/**
 * A real Ollama and a real llama-server, with a real model of 135M parameters. That is too small to
 * think of a call by itself, so its chat templates show it one to copy.
 */
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import type { AgentOptions } from '../src/index.js';
import { obtainModel } from '../src/models/embedded/obtain-model.js';
import { openModel } from '../src/models/open-model.js';
import { scriptedAgents } from './support/agents.js';
import { MODEL_SERVERS, NO_MODEL_SERVERS } from './support/model-servers-setting.js';
import { collect } from './support/stores.js';

const CONTEXT_TOKENS = 2048;
const SLOW_MS = 300_000;

const turn = (role: string, text: string) => `<|im_start|>${role}\n${text}<|im_end|>\n`;
const call = (name: string, input: string) =>
  `<tool_call>\n{"name": "${name}", "arguments": ${input}}\n</tool_call>`;
const TASK = 'Print 6 * 7.';
const EXAMPLE =
  turn('user', TASK) + turn('assistant', call('run_code', '{"code": "print(6 * 7)"}'));

const GO_TEMPLATE = `{{ if .Tools }}${EXAMPLE.repeat(3)}{{ end }}{{ range .Messages }}\
{{ if or (ne .Role "system") (not $.Tools) }}<|im_start|>{{ .Role }}\n{{ .Content }}\
{{ if .ToolCalls }}{{ range .ToolCalls }}${call('{{ .Function.Name }}', '{{ .Function.Arguments }}')}{{ end }}{{ end }}\
<|im_end|>\n{{ end }}{{ end }}<|im_start|>assistant\n`;

const JINJA_TEMPLATE = `{% if tools %}${EXAMPLE.repeat(3)}{% endif %}{% for message in messages %}\
{% if message.role != "system" or not tools %}<|im_start|>{{ message.role }}\n{{ message.content or "" }}\
{% for each in message.tool_calls or [] %}\
${call('{{ each.function.name }}', '{{ each.function.arguments | tojson }}')}{% endfor %}\
<|im_end|>\n{% endif %}{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}`;

const scripted = await scriptedAgents();

describe.runIf(MODEL_SERVERS || process.env.CI)('a real server', { timeout: SLOW_MS }, () => {
  const stops: (() => Promise<unknown>)[] = [];
  const options: Record<string, AgentOptions> = {};
  let folder = '';

  function write(name: string, text: string): string {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  }

  async function freePort(): Promise<number> {
    const probe = createServer().listen(0, '127.0.0.1');
    await once(probe, 'listening');
    const { port } = Object(probe.address());
    await once(probe.close(), 'close');
    return port;
  }

  async function launch(program: string, args: string[], env: object, readyAt: string) {
    const path = join(String(MODEL_SERVERS), program);
    const server = spawn(path, args, { env: { HOME: folder, ...env }, stdio: 'ignore' });
    const exited = once(server, 'exit');
    stops.push(() => (server.kill() ? exited : Promise.resolve()));
    await vi.waitFor(async () => expect((await fetch(readyAt)).ok).toBe(true), SLOW_MS);
  }

  async function startOllama(weights: string): Promise<AgentOptions> {
    const address = `127.0.0.1:${await freePort()}`;
    const env = { HOME: folder, OLLAMA_HOST: address, OLLAMA_NO_CLOUD: '1' };
    await launch('ollama', ['serve'], env, `http://${address}`);

    const create = (name: string, lines: string) =>
      promisify(execFile)(
        join(String(MODEL_SERVERS), 'ollama'),
        ['create', name, '--file', write(name, lines)],
        { env },
      );
    await create(
      'caller',
      `FROM ${weights}\nTEMPLATE """${GO_TEMPLATE}"""\nPARAMETER num_ctx ${CONTEXT_TOKENS}`,
    );
    await create('plain', `FROM ${weights}`);
    vi.stubEnv('OLLAMA_HOST', address);
    vi.stubEnv('OLLAMA_API_KEY', undefined);
    const settings = { temperature: 0, num_predict: 40, num_thread: 1 };
    return { model: 'ollama/caller', providerOptions: { ollama: { options: settings } } };
  }

  async function startLlamaServer(weights: string): Promise<AgentOptions> {
    const port = await freePort();
    const flags = `--host 127.0.0.1 --port ${port} --ctx-size ${CONTEXT_TOKENS} --parallel 1 --threads 1 --temp 0 --jinja`;
    const files = ['--model', weights, '--chat-template-file', write('chat.jinja', JINJA_TEMPLATE)];
    await launch(
      'llama-server',
      [...flags.split(' '), ...files],
      {},
      `http://127.0.0.1:${port}/health`,
    );
    const model = { name: 'small', baseUrl: `http://127.0.0.1:${port}/v1`, maxOutputTokens: 40 };
    return { model, calling: 'tool' };
  }

  beforeAll(async () => {
    if (!MODEL_SERVERS) throw new Error(NO_MODEL_SERVERS);
    folder = mkdtempSync(join(tmpdir(), 'codewright-servers-'));
    vi.stubEnv('CODEWRIGHT_CACHE', folder);
    const job = { signal: new AbortController().signal, onProgress() {} };
    const { path } = await obtainModel('HuggingFaceTB/SmolLM2-135M-Instruct', job);
    options.Ollama = await startOllama(path);
    options['llama-server'] = await startLlamaServer(path);
  }, SLOW_MS);

  afterAll(async () => {
    await Promise.all(stops.map((stop) => stop()));
    rmSync(folder, { recursive: true, force: true });
  });

  describe.each(['Ollama', 'llama-server'])('%s', (name) => {
    test('makes a native call, and takes its result', async () => {
      const events = await collect(
        scripted([], { ...options[name], maxSteps: 2 }).agent.stream(TASK),
      );
      const [first, second] = events.filter(({ type }) => type === 'reply');

      expect(first, first.text).toMatchObject({ calling: 'tool', calls: [{ name: 'run_code' }] });
      expect(events.find(({ type }) => type === 'cell-end').result.stdout).toBe('42\n');
      expect(second.usage.inputTokens).toBeGreaterThan(first.usage.inputTokens);
    });

    test('streams its words', async () => {
      const pieces: string[] = [];
      const { text } = await openModel(options[name].model, {
        ...options[name],
        onProgress() {},
      }).reply({
        messages: [{ role: 'user', content: 'What is the capital of France?' }],
        signal: new AbortController().signal,
        onText: (piece) => pieces.push(piece),
      });
      expect([text, pieces.length > 2]).toEqual([pieces.join(''), true]);
      expect(text).toContain('Paris');
    });

    test('refuses a prompt that is too long, and cuts nothing in silence', async () => {
      const running = scripted([], options[name]).agent.run('word '.repeat(2 * CONTEXT_TOKENS));
      await expect(running).rejects.toMatchObject({ code: 'model-context' });
    });
  });

  test.each([
    ['caller', { calling: 'tool', takesImages: false, contextTokens: CONTEXT_TOKENS }],
    ['plain', { calling: 'text', takesImages: false, contextTokens: 8192 }],
  ])("Ollama's model %s has the traits %j", async (name, traits) => {
    const model = openModel(`ollama/${name}`, { onProgress() {} });
    await model.learnTraits(new AbortController().signal);
    expect(model.traits).toEqual(traits);
  });

  test('Ollama names a model that it lacks', async () => {
    const running = scripted([], { model: 'ollama/absent' }).agent.run('Hi.');
    await expect(running).rejects.toThrow(/'absent' not found/);
  });
});
