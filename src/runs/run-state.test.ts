import fc from 'fast-check';
import { expect, test } from 'vitest';
import { python, scriptedAgents } from '../../test/support/agents.js';
import { scratchStore, shopTools } from '../../test/support/stores.js';
import { toNotebook } from '../cli/runs/notebook.js';
import { workflow } from '../index.js';
import type { RunEvent } from './events.js';
import { type PartState, RunState } from './run-state.js';

const scripted = await scriptedAgents();

/** A workflow with a retry, a fan-out and a team, which pauses once and is resumed to its end. */
async function recordedRun() {
  const store = await scratchStore();
  const helper = scripted([python('print("asking")\nfinal_answer(pay(n=quote(n=1)))')], {
    name: 'helper',
    tools: shopTools().tools,
  }).agent;
  const closer = scripted([python('final_answer("closed")')], { name: 'closer' }).agent;
  const lead = scripted(
    [
      `First, help.\n${python('print(helper(task="Pay."))')}`,
      python('hand_off_to_closer("Over.")'),
    ],
    { name: 'lead', tools: [helper.asTool()], handoffs: [closer] },
  ).agent;

  let attempts = 0;
  const flow = workflow({ name: 'shop' })
    .phase('flaky', {
      retries: 1,
      run() {
        if (++attempts === 1) throw new Error('not yet');
        return attempts;
      },
    })
    .phase('each', { over: () => [1, 2, 3], run: ({ item }) => item })
    .phase('buy', { run: async ({ ask }) => (await ask(lead, 'Buy it.')).answer })
    .phase('never', { when: () => false, run: () => 0 });

  const live: RunEvent[] = [];
  const options = { store, onEvent: (event: RunEvent) => live.push(event) };
  const paused = await flow.run({}, options);
  if (paused.status !== 'paused') throw new Error(`It did not pause: ${JSON.stringify(paused)}`);
  const untilPause = [...live];
  const approvals = Object.fromEntries(paused.approvals.map(({ id }) => [id, { approved: true }]));
  const result = await flow.resume(paused.runId, { ...options, approvals });
  return { reader: await store.storage.read(result.runId), live, untilPause, paused, result };
}

const statusesOf = (part: PartState | undefined) =>
  Object.fromEntries([...(part?.phases ?? [])].map(([path, { status }]) => [path, status]));

test('the state of a real run agrees with its results, live and from the store', async () => {
  const { reader, live, untilPause, paused, result } = await recordedRun();

  const atPause = new RunState(untilPause);
  expect(atPause.approvals).toEqual(paused.approvals);
  expect(statusesOf(atPause.of(result.runId))).toEqual(paused.phases);

  const atEnd = new RunState(live);
  expect(atEnd.approvals).toEqual([]);
  expect(atEnd.of(result.runId)?.ending).toEqual(result);
  expect(statusesOf(atEnd.of(result.runId))).toEqual(result.phases);
  expect(new RunState(await reader.events()).parts).toEqual(atEnd.parts);
});

test('wherever a run is cut off, its state shows each thing once, and nothing ahead', async () => {
  const events = await (await recordedRun()).reader.events();

  const property = fc.property(fc.integer({ min: 1, max: events.length }), (count) => {
    const seen = events.slice(0, count);
    const state = new RunState(seen);
    const replies = seen.filter((event) => event.type === 'reply');
    const steps = state.parts.flatMap(({ items }) => items.filter((item) => item.kind === 'step'));
    const cells = steps.flatMap((step) => step.cells);
    const distinct = (keys: string[]) => new Set(keys).size;
    const idsOf = (type: string) =>
      seen.flatMap((event) => (event.type === type && 'id' in event ? event.id : []));

    expect(state.parts).toHaveLength(distinct(seen.map(({ runId }) => runId)));
    expect(steps.filter(({ reply }) => reply)).toHaveLength(replies.length);
    expect(cells).toHaveLength(
      distinct(seen.flatMap((each) => ('cell' in each ? `${each.runId} ${each.cell}` : []))),
    );
    expect(cells.flatMap(({ calls }) => [...calls.keys()]).sort()).toEqual(
      [...new Set([...idsOf('tool-call'), ...idsOf('approval-request')])].sort(),
    );
    expect(state.approvals.map(({ id }) => id)).toEqual([
      ...new Set(idsOf('approval-request').filter((id) => !idsOf('approval-result').includes(id))),
    ]);
    expect(state.parts[0]?.usage.totalTokens).toBe(
      replies.reduce((sum, { usage }) => sum + usage.totalTokens, 0),
    );
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("a notebook has each phase and cell once, and keeps an agent's cells together", async () => {
  const { reader, result } = await recordedRun();
  const { cells } = JSON.parse(JSON.stringify(await toNotebook([{ reader, runId: result.runId }])));
  expect(
    cells.map(({ source }: { source: string }) => source.split('\n')[0]),
  ).toMatchInlineSnapshot(`
    [
      "# Stand-ins for what the agent's sandbox gave it. No tool is called: each gives what it gave then.",
      "# Workflow",
      "# Phase flaky",
      "# Phase each",
      "# Phase buy",
      "# Task for lead",
      "Recorded.add_call("helper", "{\\"input\\":{\\"task\\":\\"Pay.\\"},\\"output\\":3}")",
      "First, help.",
      "print(helper(task="Pay."))",
      "Tool calls:",
      "hand_off_to_closer("Over.")",
      "Tool calls:",
      "Handed off to closer. Over.",
      "## Answer",
      "# Task for helper",
      "print("asking")",
      "Tool calls:",
      "## Answer",
      "# Task for closer",
      "final_answer("closed")",
      "## Answer",
      "# Results",
    ]
  `);
});
