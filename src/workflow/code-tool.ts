/**
 * The built-in workflow: one function for the task, run in a fresh kernel, and an answer from its
 * result.
 */
import * as z from 'zod';
import { describeImports } from '../agent/dialects.js';
import { History, tokensOf } from '../agent/history.js';
import { agentOptions } from '../agent/options.js';
import { type SandboxOption, SandboxSource } from '../agent/sandbox-source.js';
import type { SandboxOptions } from '../backends/options.js';
import { isSandbox, type Sandbox } from '../backends/sandbox.js';
import { blocksOf, proseOf } from '../code/extract-code.js';
import { identifier, parseOptions } from '../core/options.js';
import { progressPrinter } from '../core/progress.js';
import { clip } from '../core/text.js';
import type { Message, Model } from '../models/model.js';
import { openModel } from '../models/open-model.js';
import { createMemory, type Memory, type Turn, type TurnEntry } from '../runs/memory.js';
import { conversationOf } from '../runs/users.js';
import { toLiteral } from '../tools/syntax.js';
import { analyse } from '../toolsmith/validator/facts.js';
import type { With } from './inference.js';
import type { Channel, PhaseContext } from './phase.js';
import { type Workflow, workflow } from './workflow.js';

const codeToolWorkflowOptions = agentOptions
  .pick({ model: true, sandbox: true, memory: true, onProgress: true })
  .extend({
    /** How much of a conversation's latest turns the model is shown. */
    maxHistoryTokens: z.int().min(0).default(8000),
    /** How often the model may write the function. */
    maxAttempts: z.int().min(1).default(3),
  });

/** The options of {@link codeToolWorkflow}. */
export interface CodeToolWorkflowOptions extends z.input<typeof codeToolWorkflowOptions> {}

type CodeToolInput = { task: string; conversation?: string };

/** The function that worked, and what came of it. Not an interface, which users could not name. */
type Solution = {
  code: string;
  value: unknown;
  printed: string;
  attempts: number;
  channel: Channel;
};

type CodeToolWorkflow = Workflow<
  { given: CodeToolInput; input: CodeToolInput; resources: object },
  With<
    With<Record<never, never>, 'solve', never, Solution, never>,
    'answer',
    'solve',
    string,
    never
  >,
  'answer'
>;

type Solving = PhaseContext<CodeToolInput, unknown, { model: Model; sandbox: SandboxSource }>;
type Answering = PhaseContext<
  CodeToolInput,
  { solve: Omit<Solution, 'channel'> },
  { model: Model }
>;

const input = z.object({
  task: z.string().trim().min(1).describe('What to work out.'),
  conversation: identifier.optional().describe('Tasks with the same id see the earlier ones.'),
});

/** How much of a result, an error or what was printed a model is shown. */
const MAX_SHOWN_CHARS = 2000;

const FORMAT =
  'Reply with one ```python block that defines one function, `solve`, which takes no arguments and returns the result.';
const EXAMPLE: Message[] = [
  { role: 'user', content: 'Task: What is the sum of the first 10 cubes?' },
  {
    role: 'assistant',
    content: '```python\ndef solve():\n    return sum(n**3 for n in range(1, 11))\n```',
  },
];

/**
 * The built-in workflow. Its `answer` result is text, and `solve` has the function and its value.
 */
export function codeToolWorkflow(options: CodeToolWorkflowOptions = {}): CodeToolWorkflow {
  const settings = parseOptions(codeToolWorkflowOptions, options, 'codeToolWorkflow');
  const { maxAttempts, maxHistoryTokens, memory = createMemory() } = settings;
  const { model, sandbox, onProgress = progressPrinter(process.stderr) } = settings;
  const resources = {
    model: { open: () => openModel(model, { onProgress }) },
    sandbox: { open: () => new SandboxSource(withDockerLimits(sandbox), onProgress) },
  };

  const description = 'Solves a task with one Python function.';
  return workflow({ name: 'code-tool', description, input, resources })
    .phase('solve', {
      uses: ['model', 'sandbox'],
      async run(context) {
        const conversation = conversationIn(context);
        const turns = conversation === undefined ? [] : await memory.load(conversation);
        return solve(context, new History(latestOf(turns, maxHistoryTokens)), maxAttempts);
      },
    })
    .phase('answer', { uses: ['model'], run: (context) => answer(context, memory) });
}

/** The latest turns that fit. */
function latestOf(turns: Turn[], maxTokens: number): TurnEntry[] {
  let room = maxTokens;
  const lastLeftOut = turns.findLastIndex(({ entries }) => {
    room -= tokensOf(entries);
    return room < 0;
  });
  return turns.slice(lastLeftOut + 1).flatMap(({ entries }) => entries);
}

async function solve(context: Solving, history: History, maxAttempts: number): Promise<Solution> {
  const { input, resources, messages, signal } = context;
  const channel = context.channel(input.task);
  const sandbox = await resources.sandbox.get();
  const system = `You solve a task by writing Python. ${FORMAT} ${describeImports(sandbox)}`;
  const opening: Message[] = [{ role: 'system', content: system }, ...EXAMPLE];
  history.add('task', [`Task: ${input.task}`, ...messages].join('\n\n'));
  channel.setStatus('working');

  for (let attempts = 1; attempts <= maxAttempts; attempts += 1) {
    const reply = await say(resources.model, [...opening, ...history.toMessages()], signal);
    const code =
      blocksOf(reply, 'python').find(({ language }) => language === 'python')?.code ?? '';
    channel.post('coder', code || reply);

    const outcome = await callFunction(sandbox, code, signal);
    channel.post('executor', 'error' in outcome ? outcome.error : shown(outcome.value));
    if ('value' in outcome) {
      channel.setStatus('completed');
      return { code, ...outcome, attempts, channel: channel.read() };
    }
    history.add('reply', reply || '(empty)');
    history.add('observation', `${outcome.error}\n\n${FORMAT}`);
  }

  channel.setStatus('failed');
  const last = channel.read().messages.at(-1)?.text;
  throw new Error(`No function worked in ${maxAttempts} attempts. The last gave: ${last}`);
}

async function answer(context: Answering, memory: Memory): Promise<string> {
  const { input, results, resources, messages, runId, signal } = context;
  const { code, printed } = results.solve;
  const value = shown(results.solve.value);
  const content = [
    `Task: ${input.task}`,
    ...messages,
    `A program worked out the result: ${value}`,
    printed && `It printed: ${printed}`,
    'Answer the task in a sentence or two, from that result alone.',
  ]
    .filter(Boolean)
    .join('\n\n');
  const reply = await say(resources.model, [{ role: 'user', content }], signal);
  const text = proseOf(reply, 'python') || value;

  const entries: TurnEntry[] = [
    { kind: 'task', text: `Task: ${input.task}` },
    { kind: 'reply', text: `\`\`\`python\n${code}\n\`\`\`` },
    { kind: 'observation', text: `It gave ${value}. The answer was: ${text}` },
  ];
  const conversation = conversationIn(context);
  if (conversation !== undefined) await memory.save(conversation, { runId, entries });
  return text;
}

function conversationIn({ input, user }: Solving | Answering): string | undefined {
  return input.conversation && conversationOf(user, input.conversation);
}

function shown(value: unknown): string {
  return clip(toLiteral(value), MAX_SHOWN_CHARS);
}

/**
 * A container of its own gets 128 MB and half a core, unless told otherwise. It has no network as
 * it is.
 */
function withDockerLimits(given: SandboxOption = {}): SandboxOption {
  if (typeof given === 'function' || isSandbox(given)) return given;
  const { backend, image, container, limits }: SandboxOptions = given;
  if (container || (backend !== 'docker' && !image)) return given;
  return {
    ...given,
    limits: { ...limits, memoryMb: limits?.memoryMb ?? 128, cpus: limits?.cpus ?? 0.5 },
  };
}

/** Empty if the reply was cut off. */
async function say(model: Model, messages: Message[], signal: AbortSignal): Promise<string> {
  const { text, finish } = await model.reply({ messages, signal });
  return finish === 'complete' ? text : '';
}

/** Calls the function that a model wrote for a task, in a fresh kernel. */
export async function callFunction(
  sandbox: Sandbox,
  code: string,
  signal: AbortSignal,
): Promise<{ value: unknown; printed: string } | { error: string }> {
  const facts = await analyse(sandbox, code);
  if ('syntaxError' in facts) {
    return { error: `Syntax error on line ${facts.line}: ${facts.syntaxError}.` };
  }
  const callable = facts.functions.filter(({ parameters }) =>
    parameters.every(({ isRequired }) => !isRequired),
  );
  const outermost = callable.filter(({ name }) => !facts.helperNames.includes(name));
  const [only, another] = callable.length > 1 ? outermost : callable;
  const entry = callable.find(({ name }) => name === 'solve') ?? (another ? undefined : only);
  if (!entry) {
    return { error: 'The reply defined no `solve` that can be called without arguments.' };
  }

  const kernel = await sandbox.open({ signal });
  const call = `final_answer(${entry.isAsync ? 'await ' : ''}${entry.name}())`;
  const { answer, error, stdout } = await kernel
    .run(`${code}\n${call}`, { signal })
    .finally(() => kernel.close());
  signal.throwIfAborted();
  const printed = clip(stdout.trim(), MAX_SHOWN_CHARS);
  if (answer && (answer.value !== null || printed)) return { value: answer.value, printed };
  return {
    error: clip(error?.traceback.trimEnd() ?? `${entry.name} returned nothing.`, MAX_SHOWN_CHARS),
  };
}
