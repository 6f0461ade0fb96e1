import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { python } from '../support/agents.js';
import { codewright, modelFlags } from '../support/command.js';
import { startScript } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

const SDK = pathToFileURL(createRequire(import.meta.url).resolve('@opentelemetry/sdk-trace-node'));
const PRINTS = `setTimeout(() => {
  for (const span of spans) console.error('span:', span.name, span.attributes['codewright.status']);
  done({ code: 0 });
}, 50)`;

/** Starts `codewright run` under a provider that batches, and whose exporter does `exporting`. */
async function runTraced(code: string, exporting = PRINTS) {
  const cwd = scratchFolder();
  const setup = `import { BatchSpanProcessor, NodeTracerProvider } from '${SDK}';
    const exporter = { export(spans, done) { ${exporting} }, async shutdown() {} };
    const batches = new BatchSpanProcessor(exporter, { scheduledDelayMillis: 600_000 });
    new NodeTracerProvider({ spanProcessors: [batches] }).register();`;
  writeFileSync(join(cwd, 'setup.mjs'), setup);
  const args = ['run', 'Go.', ...(await modelFlags([python(code)]))];
  return codewright(args, { cwd, env: { NODE_OPTIONS: '--import ./setup.mjs' } });
}

test('the command sends its spans before it exits', async () => {
  const { code, stdout, stderr } = await (await runTraced('final_answer(7)')).finished;
  expect({ code, stdout }).toEqual({ code: 0, stdout: '7\n' });
  expect(stderr).toMatch(/span: chat .* ok\nspan: cell python ok\nspan: invoke_agent answered\n$/);
});

test('it sends them after Ctrl-C too', async () => {
  const command = await runTraced('print("be" + "gun", flush=True)\nwhile True: pass');
  await command.shows('begun');
  command.child.kill('SIGINT');
  const { code, stderr } = await command.finished;
  expect(code).toBe(130);
  expect(stderr).toContain('span: cell python aborted\nspan: invoke_agent aborted\n');
});

test.for([
  ['throws', 'throw new Error("broken")'],
  ['never answers', ''],
])('an exporter that %s changes nothing', async ([, exporting]) => {
  const result = await (await runTraced('final_answer(7)', exporting)).finished;
  expect(result).toMatchObject({ code: 0, stdout: '7\n' });
});

test('with no provider, running an agent or a workflow does not load the API', async () => {
  const script = `import { createRequire } from 'node:module';
    const model = { specificationVersion: 'v3', doStream() { throw new api.CodewrightError('closed', ''); } };
    const agent = new api.Agent({ model, sandbox: { backend: 'wasm' } });
    await agent.run('Go.').catch(() => agent.close());
    await api.workflow({ name: 'w' }).phase('a', { run() {} }).run({});
    console.log(Object.keys(createRequire(import.meta.url).cache).join());`;
  const { code, stdout, stderr } = await startScript(script).finished;
  expect(code, stderr).toBe(0);
  expect(stdout).not.toContain('opentelemetry');
});
