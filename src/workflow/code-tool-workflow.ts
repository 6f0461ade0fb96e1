/** The built-in workflow: one function for the task, run in a fresh kernel, and an answer from its result. */
import * as z from 'zod';
import { fitHistory } from '../agent/conversations.js';
import { describeImports } from '../agent/dialects/python.js';
import { History } from '../agent/history.js';
import { type AgentOptions, agentOptions } from '../agent/options.js';
import { SandboxSource } from '../agent/sandbox-source.js';
import { blocksOf, proseOf } from '../code/extract-code.js';
import { clip } from '../core/clip.js';
import { identifier, parseOptions } from '../core/options.js';
import { progressPrinter } from '../core/progress-printer.js';
import type { Message, Model } from '../models/model.js';
import { openModel } from '../models/open-model.js';
import type { SandboxOptions } from '../sandbox/options.js';
import { isSandbox, type Sandbox } from '../sandbox/sandbox.js';
import { createMemory, type TurnEntry } from '../store/memory.js';
import { toLiteral } from '../tools/python-syntax.js';
import { analyse } from '../toolsmith/validator/facts.js';
import { workflow } from './workflow.js';

/** The options of {@link codeToolWorkflow}. */
export interface CodeToolWorkflowOptions
  extends Pick<AgentOptions, 'model' | 'sandbox' | 'memory' | 'maxHistoryTokens' | 'onProgress'> {
  /** How often the model may write the function. Default: 3. */
  maxAttempts?: number;
}

const checkedOptions = agentOptions
  .pick({ model: true, sandbox: true, memory: true, maxHistoryTokens: true, onProgress: true })
  .extend({ maxAttempts: z.int().min(1).default(3) });

const input = z.object({
  task: z.string().trim().min(1).describe('What to work out.'),
  conversation: identifier.optional().describe('Tasks with the same id see the earlier ones.'),
});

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

/** Its `answer` result is text. The `solve` result has the function, its value, and the channel. */
export function codeToolWorkflow(options: CodeToolWorkflowOptions = {}) {
  const { maxAttempts, maxHistoryTokens } = parseOptions(
    checkedOptions,
    options,
    'codeToolWorkflow',
  );
  const { memory = createMemory(), onProgress = progressPrinter(process.stderr) } = options;
  const recall = async (conversation: string | undefined): Promise<TurnEntry[]> =>
    conversation === undefined ? [] : fitHistory(await memory.load(conversation), maxHistoryTokens);

  const resources = {
    model: { open: () => openModel(options.model, { onProgress }) },
    sandbox: { open: () => new SandboxSource(withDockerLimits(options.sandbox), onProgress) },
  };
  return workflow({
    name: 'code-tool',
    description: 'Solves a task with one Python function.',
    input,
    resources,
  })
    .phase('solve', {
      uses: ['model', 'sandbox'],
      async run({
        input: { task, conversation },
        resources: { model, sandbox: source },
        channel: open,
        signal,
        messages,
      }) {
        const channel = open(task);
        const sandbox = await source.get();
        const history = new History(await recall(conversation));
        history.add('task', [`Task: ${task}`, ...messages].join('\n\n'));
        const system = `You solve a task by writing Python. ${FORMAT} ${describeImports(sandbox)}`;
        channel.setStatus('working');

        for (let attempts = 1; attempts <= maxAttempts; attempts += 1) {
          const reply = await say(
            model,
            [{ role: 'system', content: system }, ...EXAMPLE, ...history.toMessages()],
            signal,
          );
          const code =
            blocksOf(reply, 'python').find(({ language }) => language === 'python')?.code ?? '';
          channel.post('coder', code || reply);
          const outcome = await callFunction(sandbox, code, signal);
          channel.post(
            'executor',
            'error' in outcome ? outcome.error : clip(toLiteral(outcome.value), MAX_SHOWN_CHARS),
          );
          if ('value' in outcome) {
            channel.setStatus('completed');
            return { code, ...outcome, attempts, channel: channel.read() };
          }
          history.add('reply', reply || '(empty)');
          history.add('observation', `${outcome.error}\n\n${FORMAT}`);
        }
        channel.setStatus('failed');
        throw new Error(
          `No function worked in ${maxAttempts} attempts. The last gave: ${channel.read().messages.at(-1)?.text}`,
        );
      },
    })
    .phase('answer', {
      uses: ['model'],
      async run({
        input: { task, conversation },
        results: { solve },
        resources: { model },
        signal,
        runId,
        messages,
      }) {
        const value = clip(toLiteral(solve.value), MAX_SHOWN_CHARS);
        const printed = solve.printed && `It printed: ${solve.printed}`;
        const content = [
          `Task: ${task}`,
          ...messages,
          `A program worked out the result: ${value}`,
          printed,
          'Answer the task in a sentence or two, from that result alone.',
        ];
        const answer =
          proseOf(
            await say(
              model,
              [{ role: 'user', content: content.filter(Boolean).join('\n\n') }],
              signal,
            ),
            'python',
          ) || value;

        const entries: TurnEntry[] = [
          { kind: 'task', text: `Task: ${task}` },
          { kind: 'reply', text: `\`\`\`python\n${solve.code}\n\`\`\`` },
          { kind: 'observation', text: `It gave ${value}. The answer was: ${answer}` },
        ];
        if (conversation !== undefined) await memory.save(conversation, { runId, entries });
        return answer;
      },
    });
}

/** A container of its own gets 128 MB and half a core, unless told otherwise. It has no network as it is. */
function withDockerLimits(given: AgentOptions['sandbox'] = {}): AgentOptions['sandbox'] {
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
  const { text, finish } = await model.reply({ messages, signal, onText() {} });
  return finish === 'complete' ? text : '';
}

async function callFunction(
  sandbox: Sandbox,
  code: string,
  signal: AbortSignal,
): Promise<{ value: unknown; printed: string } | { error: string }> {
  const facts = await analyse(sandbox, code);
  if ('syntaxError' in facts)
    return { error: `Syntax error on line ${facts.line}: ${facts.syntaxError}.` };
  const callable = facts.functions.filter(({ parameters }) =>
    parameters.every(({ isRequired }) => !isRequired),
  );
  // A helper is called from inside another function, and so on an indented line.
  const outermost = callable.filter(
    ({ name }) => !new RegExp(`^([ \\t]|def .*:).*\\b${name}\\(`, 'm').test(code),
  );
  const [only, another] = callable.length > 1 ? outermost : callable;
  const entry = callable.find(({ name }) => name === 'solve') ?? (another ? undefined : only);
  if (!entry)
    return { error: 'The reply defined no `solve` that can be called without arguments.' };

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
