/** The AI SDK's tools, of versions 6 and 7, as ours. They are known by their shape alone. */
import { randomUUID } from 'node:crypto';
import * as z from 'zod';
import { CodewrightError, messageOf } from '../core/errors.js';
import { callbackOf, optionsObject, parseOptions, suggest } from '../core/options.js';
import { isRecord } from '../core/values.js';
import { describeIssues, isStandardSchema, loadCheck } from './schema.js';
import type { Tool, ToolContext } from './tool.js';

/** What `tool` and `dynamicTool` of the `ai` package make. */
// Functions are written as methods, so that tools with any input and context fit.
export interface AiSdkTool {
  description?: string | { of(options: unknown): string }['of'];
  inputSchema: object;
  outputSchema?: object;
  contextSchema?: object;
  needsApproval?: boolean | { check(input: unknown, options: unknown): unknown }['check'];
  execute?(input: unknown, options: unknown): unknown;
}

/** AI SDK tools by their names, as `generateText` takes them. */
export type AiSdkToolSet = Readonly<Record<string, AiSdkTool>>;

const statusName = z.enum(['not-applicable', 'approved', 'denied', 'user-approval']);
const approvalStatus = z.union([
  statusName.default('not-applicable').transform((type) => ({ type, reason: undefined })),
  z.object({ type: statusName, reason: z.string().optional() }),
]);
const STATUSES = `${statusName.options.join(', ')}, or { type, reason }`;

type StatusName = z.input<typeof statusName>;
type ApprovalStatus = StatusName | { type: StatusName; reason?: string } | undefined;
type Verdict = ApprovalStatus | PromiseLike<ApprovalStatus>;

/** What a rule for all tools is told. */
interface AnyCall {
  toolCall: { toolCallId: string; toolName: string; input: unknown };
  runtimeContext: unknown;
}

/** What a rule for one tool is told, after the input. */
interface OneCall {
  toolCallId: string;
  toolContext: unknown;
  runtimeContext: unknown;
}

type RuleForAll = { of(call: AnyCall): Verdict }['of'];
type RuleForOne = ApprovalStatus | { of(input: unknown, call: OneCall): Verdict }['of'];

const ruleForOne = z.custom<RuleForOne>(
  (rule) => typeof rule === 'function' || approvalStatus.safeParse(rule).success,
  `expected a function, or one of ${STATUSES}`,
);

const aiSdkToolsOptions = optionsObject({
  /** Which calls run, wait for approval or are denied. It wins over a tool's `needsApproval`. */
  toolApproval: z
    .union(
      [callbackOf<RuleForAll>(), z.record(z.string(), ruleForOne)],
      `expected a function, or for each tool a function or one of ${STATUSES}`,
    )
    .optional(),
  /** Each tool's `context`, by its name. Default: the run's `context`. */
  toolsContext: z.record(z.string(), z.unknown()).optional(),
});

/** The options of {@link aiSdkTools}. Each means what it does for `generateText` in AI SDK 7. */
export interface AiSdkToolsOptions extends z.input<typeof aiSdkToolsOptions> {}

/** A tool set, with the settings that AI SDK 7 keeps apart from it. Without any, pass the set itself. */
export function aiSdkTools(tools: AiSdkToolSet, options: AiSdkToolsOptions = {}): Tool[] {
  parseOptions(z.record(z.string(), z.unknown(), 'expected tools by name'), tools, 'aiSdkTools');
  const { toolApproval } = parseOptions(aiSdkToolsOptions, options, 'aiSdkTools');

  // A misspelt name would let calls through.
  const names = Object.keys(tools);
  const stray = Object.keys(toolApproval ?? {}).find((name) => !names.includes(name));
  if (stray !== undefined) {
    const message = `aiSdkTools: toolApproval: there is no tool "${stray}". ${suggest(stray, names)}`;
    throw new CodewrightError('invalid-option', message);
  }
  return names.map((name) => adapt(name, tools[name], { ...options, tools }));
}

/** Whether this has the mark of an AI SDK tool, which none of ours has. */
export function isAiSdkTool(given: unknown): given is AiSdkTool {
  return isRecord(given) && 'inputSchema' in given;
}

// Tools are compared by identity, to drop repeats and to see whether a kernel can be used again.
const adapted = new WeakMap<object, Map<string, Tool>>();

/** An AI SDK tool as one of ours: the same one each time. */
export function fromAiSdk(name: string, source: unknown): Tool {
  if (!isAiSdkTool(source)) throw notAnAiSdkTool(name);
  const byName = adapted.get(source) ?? new Map<string, Tool>();
  const tool = byName.get(name) ?? adapt(name, source, {});
  adapted.set(source, byName.set(name, tool));
  return tool;
}

type Settings = AiSdkToolsOptions & { tools?: AiSdkToolSet };

function adapt(name: string, source: unknown, settings: Settings): Tool {
  if (!isAiSdkTool(source)) throw notAnAiSdkTool(name);
  if (typeof source.execute !== 'function') {
    const message = `The tool "${name}" has no \`execute\`, so code cannot call it. Give it one, or leave it out: a tool that a browser or a provider runs works only in the AI SDK's own loop.`;
    throw new CodewrightError('invalid-tool', message);
  }
  const { toolApproval, toolsContext, tools } = settings;
  const ownContext = ownValue(toolsContext, name);
  const tool = source;

  /** What both versions pass to a tool's functions. There are no messages, as code makes the call. */
  async function optionsFor({ callId, context }: Partial<ToolContext>) {
    return {
      toolCallId: callId ?? randomUUID(),
      messages: [],
      experimental_context: context,
      context: await checkContext(name, tool, ownContext ?? context),
    };
  }

  async function statusOf(input: unknown, call: Partial<ToolContext>): Promise<unknown> {
    const options = await optionsFor(call);
    const { toolCallId, messages, context: toolContext } = options;
    const shared = { messages, runtimeContext: call.context };

    if (typeof toolApproval === 'function') {
      const toolCall = { type: 'tool-call', toolCallId, toolName: name, input };
      const told = { ...shared, toolCall, tools, toolsContext: toolsContext ?? {} };
      return toolApproval(told);
    }
    const rule = ownValue(toolApproval, name);
    if (typeof rule === 'function') return rule(input, { ...shared, toolCallId, toolContext });
    if (rule !== undefined) return rule;

    const isNeeded =
      typeof tool.needsApproval === 'function'
        ? await tool.needsApproval(input, options)
        : tool.needsApproval;
    return isNeeded ? 'user-approval' : 'not-applicable';
  }

  return {
    name,
    description: descriptionOf(name, tool, ownContext),
    input: schemaOf(tool.inputSchema),
    output: schemaOf(tool.outputSchema),
    needsApproval: async (input, call) => mustAsk(name, await statusOf(input, call)),
    async execute(input, call) {
      const options = { ...(await optionsFor(call)), abortSignal: call.signal };
      return lastOf(tool.execute?.(input, options), call.signal);
    },
  };
}

/** Throws for a denial, and for what is no status, so that a mistake never lets a call through. */
function mustAsk(name: string, given: unknown): boolean {
  const status = approvalStatus.safeParse(given).data;
  if (!status) throw new Error(`the toolApproval of ${name} must give one of ${STATUSES}`);
  if (status.type === 'denied') {
    throw new Error(`the call to ${name} was denied${status.reason ? `: ${status.reason}` : ''}`);
  }
  return status.type === 'user-approval';
}

/** A generator's earlier values are progress, and its last is the result. */
async function lastOf(result: unknown, signal: AbortSignal): Promise<unknown> {
  if (!isAsyncIterable(result)) return result;
  let last: unknown;
  for await (last of result) signal.throwIfAborted();
  return last;
}

function isAsyncIterable(value: unknown): value is AsyncIterable<unknown> {
  return isRecord(value) && Symbol.asyncIterator in value;
}

async function checkContext(name: string, tool: AiSdkTool, context: unknown): Promise<unknown> {
  const schema = schemaOf(tool.contextSchema);
  if (!schema) return context;
  const checked = await (await loadCheck(schema))(context);
  if (!checked.issues) return checked.value;
  throw new Error(`the context does not suit ${name}: ${describeIssues(checked.issues)}`);
}

/** A prompt is written before any call, so a function gets only the tool's fixed context. */
function descriptionOf(name: string, { description = '' }: AiSdkTool, context: unknown): string {
  try {
    return typeof description === 'function' ? description({ context }) : description;
  } catch (cause) {
    const message = `The description of the tool "${name}" failed: ${messageOf(cause)}. If it needs a context, pass aiSdkTools(tools, { toolsContext }).`;
    throw new CodewrightError('invalid-tool', message, { cause });
  }
}

/** A lazy schema is a function that gives one. Some libraries' schemas are functions themselves. */
function schemaOf(given: object | undefined): object | undefined {
  return typeof given === 'function' && !isStandardSchema(given) ? given() : given;
}

function ownValue<Value>(record: Record<string, Value> | undefined, key: string) {
  return record && Object.hasOwn(record, key) ? record[key] : undefined;
}

function notAnAiSdkTool(name: string): CodewrightError {
  const message = `"${name}" is not an AI SDK tool, as it has no \`inputSchema\`. Codewright's own tools go in an array: tools: [mine, { ...theirs }].`;
  return new CodewrightError('invalid-tool', message);
}
