/** Gives a set's tasks to smolagents' CodeAgent. Its flags, grading and summary are `codewright eval`'s. */

import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { basename } from 'node:path';
import { text as readText } from 'node:stream/consumers';
import { parseArgs } from 'node:util';
import { createSandbox, tool } from 'codewright';
import { createJiti } from 'jiti';
import { z } from 'zod';
import * as toolModule from './tools.js';

const SMOLAGENTS = 'smolagents[openai]==1.26.0';
const PREVIEW_LINES = 4;

const USAGE =
  'Usage: node bench/accuracy/smolagents.js FILE --model NAME --base-url URL --results FILE [--max-steps N] [--skip N] [--limit N] [--concurrency N]';

const {
  values,
  positionals: [file],
} = parseArgs({
  allowPositionals: true,
  options: {
    model: { type: 'string' },
    'base-url': { type: 'string' },
    results: { type: 'string' },
    'max-steps': { type: 'string', default: '4' },
    skip: { type: 'string', default: '0' },
    limit: { type: 'string' },
    concurrency: { type: 'string', default: '4' },
  },
});
const { model, 'base-url': baseUrl, results: resultsPath, skip, limit, concurrency } = values;
if (!file || !model || !baseUrl || !resultsPath) {
  console.error(USAGE);
  process.exit(2);
}

// The package does not export these.
const jiti = createJiti(new URL('../../src/', import.meta.url).href);
/** @type {typeof import('../../src/core/errors.js')} */
const { CodewrightError } = await jiti.import('./core/errors.ts');
/** @type {typeof import('../../src/eval/evaluate.js')} */
const { evaluate } = await jiti.import('./eval/evaluate.ts');
/** @type {typeof import('../../src/eval/results-log.js')} */
const { openResultsLog } = await jiti.import('./eval/results-log.ts');
/** @type {typeof import('../../src/eval/solvers.js')} */
const { agentTaskOf } = await jiti.import('./eval/solvers.ts');
/** @type {typeof import('../../src/eval/summary.js')} */
const { summarise } = await jiti.import('./eval/summary.ts');
/** @type {typeof import('../../src/eval/task-set.js')} */
const { readTaskSet } = await jiti.import('./eval/task-set.ts');

const source = readFileSync(new URL('smolagents_agent.py', import.meta.url), 'utf8');
const sandbox = await createSandbox({
  backend: 'native',
  packages: [SMOLAGENTS, 'pandas'],
  limits: { timeoutMs: 600_000, toolTimeoutMs: Number.POSITIVE_INFINITY },
});

/**
 * Not with `fetch`, which gives up after five minutes. On a CPU, a first reply can take longer.
 * @param {object} request
 */
async function complete(request) {
  const url = new URL(`${baseUrl}/chat/completions`);
  const { request: send } = url.protocol === 'https:' ? https : http;
  const sent = send(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    agent: false,
  });
  const [response] = await once(sent.end(JSON.stringify(request)), 'response');
  return { status: response.statusCode, body: await readText(response) };
}

const tools = Object.values(toolModule);
const toolFacts = tools.map(({ name, description, input, output }) => {
  const [given, gives] = [input, output].map((schema) => z.toJSONSchema(Object(schema)));
  const { $schema: _, ...shape } = Object(gives);
  const inputs = Object(given).properties;
  return { name, description, inputs, output_type: shape.type, output_schema: shape };
});

/** Our agent is shown the start of each file, so this one is too. @param {string} path */
function describeFile(path) {
  const start = readFileSync(path, 'utf8').split('\n', PREVIEW_LINES).join('\n');
  return `The file "${basename(path)}" is in the working folder. It begins:\n${start}`;
}

/** @type {import('../../src/eval/solvers.js').Solver} */
async function solver(question, signal) {
  const usage = { inputTokens: 0, outputTokens: 0, totalTokens: 0 };
  let steps = 0;

  const post = tool({
    name: 'post',
    description: 'Sends a request to the model.',
    input: z.object({ request: z.string() }),
    async execute({ request }) {
      const { status, body } = await complete({ ...JSON.parse(request), model });
      const spent = status === 200 ? JSON.parse(body).usage : undefined;
      steps += Number(status === 200);
      usage.inputTokens += spent?.prompt_tokens ?? 0;
      usage.outputTokens += spent?.completion_tokens ?? 0;
      usage.totalTokens = usage.inputTokens + usage.outputTokens;
      return { status, body };
    },
  });

  const kernel = await sandbox.open({ tools: [post, ...tools] });
  for (const path of question.files) await kernel.writeFile(basename(path), readFileSync(path));
  const task = [agentTaskOf(question), ...question.files.map(describeFile)].join('\n\n');
  const job = JSON.stringify({ task, tools: toolFacts, maxSteps: Number(values['max-steps']) });
  const call = `final_answer(solve(json.loads(${JSON.stringify(job)}), post))`;
  const cell = await kernel.run(`${source}\n${call}`, { signal }).finally(() => kernel.close());
  if (cell.error) throw new CodewrightError('model-failed', cell.error.traceback);
  const { answer, transcript } = Object(cell.answer?.value);
  return { answer, cells: [], steps, usage, transcript };
}

const tasks = (await readTaskSet(file)).slice(Number(skip)).slice(0, Number(limit ?? Infinity));
const log = await openResultsLog(resultsPath, { model, settings: SMOLAGENTS });
await evaluate(tasks, {
  solver,
  log,
  grader: async () => sandbox,
  concurrency: Number(concurrency),
  signal: new AbortController().signal,
  onResult: ({ line, outcome, reason = '' }) => console.error(`line ${line}: ${outcome} ${reason}`),
});
await Promise.all([log.close(), sandbox.close()]);
console.log(JSON.stringify(summarise(tasks.flatMap(({ key }) => log.results.get(key) ?? []))));
