/** An interpreter as a tool for another framework's agent loop. */
import * as z from 'zod';
import type { Sandbox } from '../../backends/sandbox.js';
import {
  callbackOf,
  identifier,
  milliseconds,
  optionsObject,
  parseOptions,
} from '../../core/options.js';
import { type ApprovalHandler, decisionOn } from '../../kernel/call-handler.js';
import { collectFiles } from '../../kernel/files.js';
import type { CellOptions, Kernel } from '../../kernel/kernel.js';
import { type AnyTool, isPythonTool } from '../../tools/tool.js';
import { nameTools, openToolbox } from '../../tools/toolbox.js';
import { listTools } from '../../tools/tools-option.js';
import { chooseDialect, type Dialect } from '../dialects.js';
import { hintFor } from '../hints.js';
import { lookUpFor } from '../look-up-tools.js';
import { type CallRecord, observe } from '../observation.js';
import { agentOptions, sizesOf } from '../options.js';
import { likelyPictures, realPictures } from '../pictures.js';
import { describeKernel, describeTools } from '../prompt.js';
import { SandboxSource } from '../sandbox-source.js';
import { ConversationKernels, type UseKernel } from './conversation-kernels.js';
import type { Notes } from './kernel-pool.js';
import {
  type CodeToolResult,
  type FilePart,
  type History,
  type ImageDataPart,
  type ModelOutput,
  modelOutputOf,
  type PictureMessage,
  picturesAsMessages,
  readHistory,
  safeForJson,
} from './messages.js';

const codeToolOptions = agentOptions
  .pick({ sandbox: true, tools: true, onApproval: true, language: true, maxObservationChars: true })
  .extend({
    /** Whether results have the pictures that the code makes, for the model and for your page. */
    images: z.boolean().default(true),
    /** How many kernels may be open. For one more, the longest unused is closed, or the call waits. */
    maxKernels: z.int().min(2).default(16),
    /** How long a conversation's kernel may be unused before it is closed. */
    idleMs: milliseconds.default(1_800_000),
    /** Gives all conversations with no name one kernel, for a tool that serves one user. */
    shared: z.boolean().default(false),
  });

/** The options of {@link createCodeTool}. */
export interface CodeToolOptions extends z.input<typeof codeToolOptions> {}

const conversationOptions = optionsObject({
  /** Given to the tools that its code calls. Default: the context that the AI SDK passes. */
  context: z.unknown().optional(),
  /** Decides its calls that need approval, in place of the tool's `onApproval`. */
  onApproval: callbackOf<ApprovalHandler>().optional(),
});

/** The options of `forConversation`. */
export interface CodeConversationOptions extends z.input<typeof conversationOptions> {}

/** What a loop tells a tool about a call. */
interface CallOptions extends Pick<CellOptions, 'onOutput'> {
  abortSignal?: AbortSignal;
  /** The conversation so far. A call with none is the program's own. */
  messages?: readonly unknown[];
  /** The context, in AI SDK 7. */
  context?: unknown;
  /** The context, in AI SDK 6. */
  experimental_context?: unknown;
}

/** A tool for the AI SDK's `generateText` and `streamText`, and the kernel behind it. */
export interface ConversationCodeTool {
  description: string;
  inputSchema: z.ZodType<{ code: string }>;
  execute(input: { code: string }, options?: CallOptions): Promise<CodeToolResult>;
  /** The observation and the pictures, in the form that the AI SDK in use takes. */
  toModelOutput(given: { output: CodeToolResult }): ModelOutput<FilePart>;
  toModelOutput(given: { output: CodeToolResult }): ModelOutput<ImageDataPart>;
  /** As a loop's `prepareStep`, it shows pictures through an API that has none in tool results. */
  prepareStep<Message>(step: { messages: Message[] }): { messages: (Message | PictureMessage)[] };
  /** For putting this conversation's files in and taking them out. */
  kernel: Kernel;
  /** Closes this conversation's kernel. */
  close(): Promise<void>;
}

/** A code tool that keeps a kernel for each conversation. */
export interface CodeTool extends ConversationCodeTool {
  /** The tool for the conversation with this id, even if its messages are edited or cut. */
  forConversation(id: string, options?: CodeConversationOptions): ConversationCodeTool;
  /** That of the latest conversation with no name. Every later one gets the files that you write. */
  kernel: Kernel;
  /** Closes all its kernels, and the sandbox unless that was passed in. */
  close(): Promise<void>;
}

const KERNEL_IS_NEW =
  'The interpreter has been restarted: the variables, imports and files from your earlier calls are lost.';

/** Gives a tool through which another framework's model can run code. */
export function createCodeTool(options: CodeToolOptions = {}): Promise<CodeTool> {
  return createCodeToolWithin(Number.POSITIVE_INFINITY, options);
}

/** The same, but if the description would be longer than this, it only names the tools. */
export async function createCodeToolWithin(
  maxDescriptionChars: number,
  options: CodeToolOptions,
): Promise<CodeTool> {
  const settings = parseOptions(codeToolOptions, options, 'createCodeTool');
  const { onApproval, images, maxKernels, idleMs, shared } = settings;
  const given = listTools(settings.tools);
  // A faulty tool is refused before the sandbox starts, which may install packages.
  nameTools(given);
  const source = new SandboxSource(settings.sandbox);

  try {
    const sandbox = await source.get();
    const dialect = chooseDialect(settings.language, sandbox.policy);
    const setting = { sandbox, dialect, ...sizesOf(settings) };
    const full = await offer(given, setting, false);
    const grouped = () => given.map((each) => ({ ...each, group: each.group ?? 'tools' }));
    const { tools, ...offered } =
      full.description.length <= maxDescriptionChars ? full : await offer(grouped(), setting, true);

    const kernels = new ConversationKernels({
      maxKernels,
      idleMs,
      shared,
      open: (notes, origin) =>
        sandbox.open({ ...origin, onApproval, tools: tools.map((each) => inContext(each, notes)) }),
    });
    const close = () => kernels.close().finally(() => source.close());
    const interpreter = { ...setting, ...offered, images, onApproval };
    return toolOver(kernels, interpreter, await kernels.start(close));
  } catch (error) {
    await source.close();
    throw error;
  }
}

interface Setting {
  sandbox: Sandbox;
  dialect: Dialect;
  maxObservationChars: number;
}

interface Interpreter extends Setting {
  description: string;
  toolNames: string[];
  images: boolean;
  onApproval: ApprovalHandler | undefined;
}

/** The tools that code can call, and the description that tells a model of them. */
async function offer(own: readonly AnyTool[], setting: Setting, foldsAll: boolean) {
  const { dialect, sandbox, maxObservationChars } = setting;
  const reader = { dialect: () => dialect, maxObservationChars, foldsAll };
  const tools = [...own, ...lookUpFor(own, reader)];
  const toolbox = await openToolbox(tools);
  const pythonTools = dialect.language === 'python' ? tools.filter(isPythonTool) : [];

  const purpose = `Runs ${dialect.title}, and returns what it prints and the value of its last expression. Variables and files stay from one call to the next.`;
  const shown = { dialect, sandbox, toolbox, pythonTools, foldsAll };
  const description = [purpose, describeKernel(shown), describeTools(shown)].join('\n\n').trim();
  return { tools, toolNames: [...toolbox.keys()], description };
}

/** The same tool, told the context of the call whose cell is running. */
function inContext(tool: AnyTool, notes: Notes): AnyTool {
  if (isPythonTool(tool)) return tool;
  const { name, description, input, output, timeoutMs, needsApproval: rule } = tool;
  return {
    ...tool,
    // A spread misses what a class gives by its getters.
    ...{ name, description, input, output, timeoutMs },
    needsApproval:
      typeof rule === 'function'
        ? (given, call) => rule(given, { ...call, context: notes.context })
        : rule,
    execute: (given, call) => tool.execute(given, { ...call, context: notes.context }),
  };
}

function toolOver(kernels: ConversationKernels, interpreter: Interpreter, own: Kernel): CodeTool {
  const { description, dialect } = interpreter;
  const code = z.string().describe(`The ${dialect.title} to run, with no fence.`);
  // Only `execute` can tell the version. Until it has, the form that both take is used.
  let version: 6 | 7 = 6;

  function toModelOutput(given: { output: CodeToolResult }): ModelOutput<FilePart>;
  function toModelOutput(given: { output: CodeToolResult }): ModelOutput<ImageDataPart>;
  function toModelOutput({ output }: { output: CodeToolResult }) {
    return modelOutputOf(output, version);
  }

  function toolFor(
    kernel: Kernel,
    choose: (history: History) => UseKernel,
    { context, onApproval = interpreter.onApproval }: CodeConversationOptions = {},
  ): ConversationCodeTool {
    return {
      description,
      inputSchema: z.object({ code }),
      toModelOutput,
      prepareStep: ({ messages }) => ({ messages: picturesAsMessages(messages) }),
      kernel,
      close: kernel.close,

      async execute(input, call = {}) {
        const { abortSignal: signal, onOutput, messages = [] } = call;
        if (messages.length > 0) version = 'context' in call ? 7 : 6;
        const history = readHistory(messages);
        const use = choose(history);

        return use(async (chosen, notes, kernelToken) => {
          notes.context = context ?? call.context ?? call.experimental_context;
          const options = { signal, onOutput, onApproval };
          const result = await runCell(chosen, input.code, options, interpreter).finally(() => {
            notes.context = undefined;
          });

          const news = history.hasRun && !notes.hasRun ? `${KERNEL_IS_NEW}\n\n` : '';
          notes.hasRun = true;
          const observation = news + result.observation;
          return { ...result, observation, ...(kernelToken && { kernelToken }) };
        }, signal);
      },
    };
  }

  return {
    ...toolFor(own, (history) =>
      history.messages.length > 0 ? kernels.following(history) : kernels.own,
    ),
    forConversation(id, options = {}) {
      const { following, kernel } = kernels.named(parseOptions(identifier, id, 'forConversation'));
      const settings = parseOptions(conversationOptions, options, 'forConversation');
      return toolFor(kernel, following, settings);
    },
  };
}

async function runCell(
  kernel: Kernel,
  code: string,
  options: Pick<CellOptions, 'signal' | 'onOutput' | 'onApproval'>,
  { sandbox, dialect, toolNames, maxObservationChars, images: showsImages }: Interpreter,
): Promise<CodeToolResult> {
  const { language } = dialect;
  const calls = new Map<string, CallRecord>();
  const asked = new Set<string>();
  const result = await kernel.run(code, {
    ...options,
    language,
    onApproval(call) {
      asked.add(call.id);
      return decisionOn(call, options.onApproval);
    },
    onToolCall(call) {
      calls.set(call.id, { name: dialect.toToolName(call.tool), call });
    },
    onToolResult(result) {
      const record = calls.get(result.id);
      if (record) record.result = result;
    },
  });
  options.signal?.throwIfAborted();

  const { answer } = result;
  const report = {
    results: [{ ...result, value: answer ? dialect.toLiteral(answer.value) : result.value }],
    calls: [...calls.values()],
    approved: [...asked].flatMap((id) => calls.get(id) ?? []),
    blocksSkipped: 0,
    hint: hintFor({ language, code, result, sandbox, toolNames }),
  };
  const wanted = showsImages ? likelyPictures(result.files) : [];
  const files = likelyPictures(await collectFiles(kernel, wanted, sandbox.limits));
  const images = realPictures(files).map((picture) => ({
    ...picture,
    data: Buffer.from(picture.data).toString('base64'),
  }));

  return {
    ...result,
    ...(answer && { answer: safeForJson(answer) }),
    ...(images.length > 0 && { images }),
    observation: observe(report, maxObservationChars, dialect).text,
  };
}
