/** A model as a tool, so that code can ask it about each of many things. */
import { runInNewContext } from 'node:vm';
import type { LimitFunction } from 'p-limit';
import * as z from 'zod';
import { answerOf, valuesIn } from '../code/extract-code.js';
import { systemCodeOf } from '../core/errors.js';
import { optionsObject, parseOptions } from '../core/options.js';
import { progressPrinter } from '../core/progress.js';
import type { Message } from '../models/model.js';
import { apiKeyOf, type ModelOption, openModel } from '../models/open-model.js';
import type { RunToolContext } from '../runs/run.js';
import { describeIssues } from '../tools/schema.js';
import type { Tool } from '../tools/tool.js';
import { agentOptions } from './options.js';

const MAX_ATTEMPTS = 3;
const MAX_SCHEMA_CHARS = 20_000;
const MAX_CHECK_MS = 500;

/** Checks {@link ModelToolOptions}. */
export const modelToolOptions = optionsObject({
  /** The model to ask. Default: the one that an agent would choose. */
  model: z.custom<ModelOption>().optional(),
  /** The function's name. */
  name: z.string().min(1).default('ask_model'),
  /** Added to its docstring, to say what this model is good for. */
  description: z.string().optional(),
  /** The system prompt of each call. */
  instructions: z.string().optional(),
  /** How many calls the model is sent at once, over all runs. The rest wait their turn. */
  concurrency: z.int().min(1).default(8),
  ...agentOptions.pick({ providerOptions: true, headers: true, onProgress: true }).shape,
});

/** The options of {@link modelTool}. */
export interface ModelToolOptions extends z.input<typeof modelToolOptions> {}

interface Question {
  prompt: string;
  schema?: Record<string, unknown> | null;
}

const QUESTION = {
  type: 'object',
  properties: {
    prompt: { type: 'string', pattern: '\\S', description: 'It sees nothing else.' },
    schema: { type: ['object', 'null'], default: null, description: 'A JSON Schema.' },
  },
  required: ['prompt'],
};

/** A tool through which code asks a model. Its tokens count in the run's `usage` and `budget`. */
export function modelTool(options: ModelToolOptions = {}): Tool<Question> {
  const settings = parseOptions(modelToolOptions, options, 'modelTool');
  const { name, instructions, providerOptions, headers } = settings;
  const { onProgress = progressPrinter(process.stderr) } = settings;
  const model = openModel(settings.model, { onProgress, providerOptions, headers });
  let queue: Promise<LimitFunction> | undefined;

  async function ask(messages: Message[], { run, signal, callId }: RunToolContext) {
    signal.throwIfAborted();
    if (run?.isOverBudget) throw new Error("the run's budget of tokens is spent");
    const request = { messages, signal, wantsProse: true };
    const { text, finish, usage } = await (run?.callModel(model, request) ?? model.reply(request));
    run?.spend({ type: 'model-usage', callId, model: model.name, usage });
    if (finish === 'complete') return answerOf(text);
    throw new Error(finish === 'filtered' ? 'the model refused' : 'the reply was cut off');
  }

  async function execute({ prompt, schema }: Question, context: RunToolContext) {
    context.run?.journal.writer?.hideKeys([apiKeyOf(settings.model)]);
    const issuesIn = schema && (await checkerOf(schema));
    const wanted =
      schema &&
      `Reply with JSON alone, which must match this JSON Schema:\n${JSON.stringify(schema)}`;
    const messages: Message[] = instructions ? [{ role: 'system', content: instructions }] : [];
    messages.push({ role: 'user', content: wanted ? `${prompt}\n\n${wanted}` : prompt });

    queue ??= import('p-limit').then((library) => library.default(settings.concurrency));
    const inTurn = await queue;

    for (let attempt = 1; ; attempt++) {
      const text = await inTurn(() => ask(messages, context));
      if (!issuesIn) return text;

      const values = valuesIn(text);
      const found = values.map(issuesIn);
      if (found.includes(undefined)) return values[found.indexOf(undefined)];
      const [issues] = found;
      if (attempt === MAX_ATTEMPTS)
        throw new Error(`the model's answers did not match the schema: ${issues}`);
      messages.push({ role: 'assistant', content: text || '(empty)' });
      messages.push({
        role: 'user',
        content: `That does not match: ${issues}. Send the JSON again.`,
      });
    }
  }

  const purpose =
    'Asks a language model, and returns its reply as text, or with a schema as a value that matches it. Use it for what takes judgement, such as labelling or extracting from text, and make many calls at once. In Python, gather its .aio form for that.';
  return {
    name,
    description: [purpose, settings.description].filter(Boolean).join(' '),
    input: QUESTION,
    // A call may wait long for its turn, and has its own limit on silence.
    timeoutMs: Number.POSITIVE_INFINITY,
    // To ask again does no harm.
    resumable: true,
    execute,
  };
}

/** The schema comes from the sandbox, so a pattern or a reference in it must not hold up the host. */
async function checkerOf(schema: object): Promise<(value: unknown) => string | undefined> {
  if (JSON.stringify(schema).length > MAX_SCHEMA_CHARS) {
    throw new Error(`the schema is over ${MAX_SCHEMA_CHARS} characters long`);
  }
  const { compileJsonSchema } = await import('../tools/json-schema.js');
  const { issuesIn } = compileJsonSchema(schema);

  return (value) => {
    const check = () => {
      const issues = issuesIn(value);
      return issues && describeIssues(issues);
    };
    try {
      return runInNewContext('check()', { check }, { timeout: MAX_CHECK_MS });
    } catch (error) {
      if (systemCodeOf(error) !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
      throw new Error('the schema takes too long to check; make its patterns simpler');
    }
  };
}
