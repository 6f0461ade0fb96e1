import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { python } from '../support/agents.js';
import { codewright, modelFlags } from '../support/command.js';
import { command } from '../support/in-process.js';
import { scratchFolder } from '../support/scratch.js';
import { clientOf, eventsIn } from '../support/servers.js';

const TOOLS = `import { tool } from 'codewright';
export const pay = tool({ name: 'pay', description: '', needsApproval: true, execute: () => 'paid' });`;
const FLOW = `import { workflow } from 'codewright';
export default workflow({ name: 'one' }).phase('only', { run: () => 1 });`;

test('serve runs agents and workflows, ends on SIGTERM, and leaves runs that `resume` finishes', async () => {
  const cwd = scratchFolder();
  writeFileSync(join(cwd, 'tools.js'), TOOLS);
  writeFileSync(join(cwd, 'flow.js'), FLOW);
  const flags = await modelFlags([python('final_answer(pay())')]);
  const token = 'a-token-of-my-own';
  const args = [
    'serve',
    '--port',
    '0',
    '--json',
    '--token',
    token,
    '--tools',
    'tools.js',
    '--workflow',
    'flow.js',
  ];
  const { child, finished } = codewright([...args, ...flags], { cwd });
  const announced = JSON.parse((await once(child.stdout ?? child, 'data'))[0]);
  expect(announced).toEqual({ url: expect.stringMatching(/^http:\/\/127\.0\.0\.1:\d+$/), token });

  const api = clientOf(announced);
  const { runId, status } = await api.ended(await api.start());
  expect(status).toBe('paused');
  expect((await api.ended((await api.post('/workflows/one/runs')).body.runId)).results).toEqual({
    only: 1,
  });
  child.kill('SIGTERM');
  expect((await finished).code).toBe(0);

  expect(readFileSync(join(cwd, '.codewright', 'runs.db'), 'latin1')).not.toContain(token);
  expect(await command(['resume', runId, '--approve'], { cwd })).toMatchObject({
    code: 0,
    stdout: 'paid\n',
  });
});

test('after a kill, a client picks a resumed run up from the last event that it saw', async () => {
  const cwd = scratchFolder();
  const chatter = python(
    'import time\nfor n in range(30): print(n, flush=True); time.sleep(0.01)\ntime.sleep(60)',
  );
  const args = [
    'serve',
    '--port',
    '0',
    '--json',
    ...(await modelFlags([chatter, python('final_answer(1)')])),
  ];
  const launch = async (...more: string[]) => {
    const { child, finished } = codewright([...args, ...more], { cwd });
    return {
      child,
      finished,
      api: clientOf(JSON.parse((await once(child.stdout ?? child, 'data'))[0])),
    };
  };

  const first = await launch();
  const runId = await first.api.start();
  const { body } = await first.api.request(`/runs/${runId}/events`);
  let seen = '';
  for await (const piece of body?.pipeThrough(new TextDecoderStream()) ?? []) {
    seen += piece;
    if (/"text":"[^"]*29/.test(seen) && seen.endsWith('\n\n')) break;
  }
  first.child.kill('SIGKILL');
  await first.finished;

  const { api } = await launch('--timeout', '1');
  await api.post(`/runs/${runId}/resume`);
  const rest = await api.events(runId, { 'last-event-id': String(eventsIn(seen).at(-1).seq) });
  expect([rest[0], rest.at(-1)]).toMatchObject([
    { type: 'run-start', resumed: true },
    { result: { answer: 1 } },
  ]);
});
