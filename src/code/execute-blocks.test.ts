import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { AVAILABLE, forEachBackend } from '../../test/support/backends.js';
import { containersWith, engine, readableFolder } from '../../test/support/docker.js';
import { testImage } from '../../test/support/docker-setting.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { createSandbox, executeBlocks, tool } from '../index.js';

const block = (language: string) => (code: string) => ({ language, code });
const [python, bash, typescript] = [block('python'), block('sh'), block('ts')];

forEachBackend('executeBlocks', ({ sandbox, backend }) => {
  test('blocks share one kernel, and stop at the first failure', async () => {
    const blocks = [
      python('# filename: lib/tax.py\nrate = 2\nprint("saved")'),
      block('json')('// filename: data.json\n{"n": 21}'),
      typescript('await writeFile("n", String(JSON.parse(await readFile("data.json", "utf8")).n))'),
      python('from lib import tax\nprint(tax.rate * int(open("n").read()), rate)'),
      python('raise SystemExit(7)'),
      python('print("never")'),
    ];
    const result = await executeBlocks(blocks, { sandbox: sandbox() });
    expect(result).toMatchObject({ exitCode: 7, category: 'runtime', attempts: 1 });
    expect(result.output).toMatch(/^saved\nsaved\n42 2\n.*SystemExit: 7\n$/s);
    expect(result.results).toHaveLength(5);
    expect(result.durationMs).toBeGreaterThan(0);
    expect(result.files.map(({ name, data }) => [name, Buffer.from(data).toString()])).toEqual([
      ['lib/tax.py', `${blocks[0]?.code}\n`],
      ['data.json', '{"n": 21}\n'],
      ['n', '21'],
    ]);
  });

  test.runIf(backend !== 'wasm')('a shell block has an exit code and a time limit', async () => {
    const options = { sandbox: sandbox(), timeoutMs: 1500 };
    const outcomes = [];
    for (const code of ['exit 2', 'if then', 'echo a; sleep 600']) {
      const { exitCode, category } = await executeBlocks([bash(code)], options);
      outcomes.push([exitCode, category]);
    }
    expect(outcomes).toEqual([
      [2, 'runtime'],
      [2, 'syntax'],
      [124, 'timeout'],
    ]);
  });
});

describe('on the default backend', () => {
  const sandbox = { limits: { memoryMb: 128 }, policy: { languages: { deny: ['sh'] } } };

  test.each([
    ['syntax', python('def (')],
    ['syntax', python('if 1:\npass')],
    ['syntax', typescript('const = 1')],
    ['runtime', python('eval("(")')],
    ['runtime', typescript('JSON.parse("{")')],
    ['runtime', python('import os\nos._exit(1)')],
    ['missing-module', python('import no_such_module')],
    ['missing-module', typescript('import fs from "node:fs"; fs')],
    ['policy', bash('# filename: a.sh\necho hi')],
    ['policy', block('ruby')('puts 1')],
    ['policy', block('pyhton')('# filename: a.py\nprint(1)')],
    ['policy', python('# filename: ../a.py\nprint(1)')],
    ['policy', python('# filename: /tmp/a.py\nprint(1)')],
    ['memory', python('b"x" * (1 << 30)')],
  ])('a %s failure: %j', async (category, given) => {
    const result = await executeBlocks([given], { sandbox });
    expect(result).toMatchObject({ category, exitCode: 1, attempts: 1, files: [] });
    expect(result.results[0]?.stdout).toBe('');
  });

  test('an unknown language is named, beside those that run', async () => {
    const { output } = await executeBlocks([block('ruby')('puts 1')]);
    expect(output).toMatch(/cannot run ruby\. It runs: python/);
  });

  test('a saved block knows its file', async () => {
    const blocks = [python('# filename: a/b.py\nprint(open(__file__).readline(), end="")')];
    expect((await executeBlocks(blocks)).output).toBe('# filename: a/b.py\n');
  });

  test('a file too large to bring back does not cost the results', async () => {
    const sandbox = { backend: 'local', workDir: scratchFolder(), limits: { diskMb: 1 } } as const;
    const blocks = [
      python('open("big", "wb").truncate(2 << 20)'),
      bash('# filename: a.sh\necho $0'),
    ];
    expect(await executeBlocks(blocks, { sandbox })).toMatchObject({
      output: './a.sh\n',
      results: [{ files: [{ name: 'big' }] }, {}],
      files: [{ name: 'a.sh' }],
    });
  });

  test('a link does not lead a file out of the folder', async () => {
    const blocks = [python('import os\nos.symlink("/tmp", "out")'), python('# filename: out/a.py')];
    expect((await executeBlocks(blocks)).category).toBe('policy');
  });

  test('takes tools and files, and an abort is a result with no category', async () => {
    const stop = new AbortController();
    const halt = tool({ name: 'halt', description: '', execute: () => stop.abort() });
    const result = await executeBlocks(
      [python('print(open("a").read())\nhalt()\nwhile True: pass')],
      {
        tools: [halt],
        files: [{ name: 'a', data: 'given' }],
        signal: stop.signal,
      },
    );
    expect(result.results).toMatchObject([{ status: 'aborted', stdout: 'given\n' }]);
    expect(result).not.toHaveProperty('category');
  });

  test('misuse is thrown, and nothing to run is a success', async () => {
    await expect(executeBlocks('print(1)' as never)).rejects.toThrow(/pass an array/);
    await expect(executeBlocks([], { retries: -1 })).rejects.toThrow(/retries/);
    await expect(createSandbox({ policy: { languages: ['pyhton'] } })).rejects.toThrow(
      /one of python/,
    );
    expect(await executeBlocks([])).toMatchObject({ exitCode: 0, output: '', results: [] });
  });
});

describe('retries', () => {
  function useEngineAt(path: string) {
    vi.stubEnv('DOCKER_HOST', `unix://${path}`);
    onTestFinished(() => void vi.unstubAllEnvs());
  }

  test('run out after waits that double', async () => {
    useEngineAt(join(scratchFolder(), 'none.sock'));
    const result = await executeBlocks([python('1')], { sandbox: { backend: 'docker' } });
    expect(result).toMatchObject({ exitCode: 1, category: 'infrastructure', attempts: 4 });
    expect(result.output).toContain('No Docker engine answers');
    expect(result.durationMs).toBeGreaterThan(250 + 500 + 1000 - 10);
  });

  const withDocker = test.runIf(AVAILABLE.includes('docker'));

  withDocker('get past an engine that is down at first', async (context) => {
    const real = /^unix:\/\/(.*)/.exec(String(process.env.DOCKER_HOST))?.[1];
    if (!real) return context.skip('needs an engine on a Unix socket');
    let refusals = 2;
    const relay = createServer({ allowHalfOpen: true }, (client) => {
      if (refusals-- > 0) return void client.destroy();
      const server = connect({ path: real, allowHalfOpen: true });
      for (const socket of [client, server]) socket.on('error', () => {});
      client.pipe(server).pipe(client);
    });
    const path = join(scratchFolder(), 'relay.sock');
    await once(relay.listen(path), 'listening');
    onTestFinished(() => void relay.close());
    useEngineAt(path);

    const result = await executeBlocks([python('print(1)')], { sandbox: { image: testImage() } });
    expect(result).toMatchObject({ exitCode: 0, output: '1\n', attempts: 3 });
  });

  withDocker('never repeat a block that had begun', async () => {
    const folder = readableFolder();
    const execute = vi.fn(async () => {
      for (const { Id } of await containersWith(folder)) await engine().getContainer(Id).kill();
    });
    const result = await executeBlocks([python('pay()\nwhile True: pass')], {
      sandbox: { image: testImage(), mounts: [folder] },
      tools: [tool({ name: 'pay', description: '', execute })],
    });
    expect(result).toMatchObject({ exitCode: 1, category: 'infrastructure', attempts: 1 });
    expect(execute).toHaveBeenCalledOnce();
  });
});
