import * as z from 'zod';
import type { SandboxOptions } from '../backends/options.js';
import { createSandbox, isSandbox, type Sandbox } from '../backends/sandbox.js';
import { parseOptions } from '../core/options.js';
import { extrasOf, withExtras } from '../kernel/cell-extras.js';
import type { CellResult } from '../kernel/cell-result.js';
import type { Kernel } from '../kernel/kernel.js';
import { type AnyTool, isPythonTool } from '../tools/python-tool.js';
import { openToolbox } from '../tools/toolbox.js';
import { chooseDialect } from './dialects/choose-dialect.js';
import { hintFor } from './hints.js';
import { lookUpFor } from './look-up-tools.js';
import { CallRecorder, observe } from './observation.js';
import { type AgentOptions, agentOptions } from './options.js';
import { describeKernel, describeTools } from './prompt.js';

/** The options of {@link createCodeTool}. Each means what it does for an agent. */
export type CodeToolOptions = Pick<
  AgentOptions,
  'tools' | 'onApproval' | 'language' | 'maxObservationChars'
> & { sandbox?: Sandbox | SandboxOptions };

/** A cell's result, and the text that the model is shown for it. */
export type CodeToolResult = CellResult & { observation: string };

/** A tool for the AI SDK's `generateText` and `streamText`, and the kernel behind it. */
export interface CodeTool {
  description: string;
  inputSchema: z.ZodType<{ code: string }>;
  execute(
    input: { code: string },
    options?: { abortSignal?: AbortSignal },
  ): Promise<CodeToolResult>;
  toModelOutput(given: { output: CodeToolResult } | CodeToolResult): {
    type: 'text';
    value: string;
  };
  /** For putting files in and taking them out. */
  kernel: Kernel;
  /** Closes the kernel, and the sandbox unless that was passed in. */
  close(): Promise<void>;
}

const codeToolOptions = agentOptions.pick({
  sandbox: true,
  tools: true,
  onApproval: true,
  language: true,
  maxObservationChars: true,
});

/** Opens a kernel, and gives a tool through which another framework's model can run code in it. */
export async function createCodeTool(options: CodeToolOptions = {}): Promise<CodeTool> {
  const { maxObservationChars } = parseOptions(codeToolOptions, options, 'createCodeTool');
  const { sandbox: given, tools: own = [], onApproval } = options;
  const reader = {
    dialect: () => chooseDialect(options.language, sandbox.policy),
    maxObservationChars,
  };
  const tools: AnyTool[] = [...own, ...lookUpFor(own, reader)];
  const toolbox = await openToolbox(tools);
  const sandbox: Sandbox = isSandbox(given) ? given : await createSandbox(given);
  let kernel: Kernel | undefined;
  const close = async () => (isSandbox(given) ? kernel : sandbox)?.close();

  try {
    const dialect = reader.dialect();
    const { language, title } = dialect;
    const opened = await sandbox.open({ tools, onApproval });
    kernel = opened;

    const setting = {
      dialect,
      sandbox,
      toolbox,
      pythonTools: language === 'python' ? tools.filter(isPythonTool) : [],
    };
    const purpose = `Runs ${title}, and returns what it prints and the value of its last expression. Variables and files stay from one call to the next.`;
    return {
      description: [purpose, describeKernel(setting), describeTools(setting)].join('\n\n').trim(),
      inputSchema: z.object({ code: z.string().describe(`The ${title} to run, with no fence.`) }),
      kernel,
      close,

      async execute({ code }, call = {}) {
        const { abortSignal: signal } = call;
        const recorder = new CallRecorder(dialect);
        const { onToolCall, onToolResult } = recorder;
        const result = await opened.run(code, {
          language,
          signal,
          onToolCall,
          onToolResult,
          ...withExtras(extrasOf(call)),
        });
        signal?.throwIfAborted();

        const hint = hintFor({ language, code, result, sandbox, toolNames: [...toolbox.keys()] });
        const value = result.answer ? dialect.toLiteral(result.answer.value) : result.value;
        const report = {
          results: [{ ...result, value }],
          calls: recorder.calls,
          blocksSkipped: 0,
          hint,
        };
        return { ...result, observation: observe(report, maxObservationChars, dialect) };
      },

      // Version 5 of the AI SDK passes the output itself.
      toModelOutput: (passed) => ({
        type: 'text',
        value: ('output' in passed ? passed.output : passed).observation,
      }),
    };
  } catch (error) {
    await close();
    throw error;
  }
}
