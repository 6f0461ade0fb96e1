/** A kernel as a tool for another framework's agent loop. */
import * as z from 'zod';
import { parseOptions } from '../core/options.js';
import type { CellResult } from '../kernel/cell-result.js';
import type { CellOptions, Kernel } from '../kernel/kernel.js';
import { type AnyTool, isPythonTool } from '../tools/tool.js';
import { nameTools, openToolbox } from '../tools/toolbox.js';
import { chooseDialect } from './dialects.js';
import { hintFor } from './hints.js';
import { lookUpFor } from './look-up-tools.js';
import { type CallRecord, observe } from './observation.js';
import { agentOptions, sizesOf } from './options.js';
import { describeKernel, describeTools } from './prompt.js';
import { SandboxSource } from './sandbox-source.js';

const codeToolOptions = agentOptions.pick({
  sandbox: true,
  tools: true,
  onApproval: true,
  language: true,
  maxObservationChars: true,
});

/** The options of {@link createCodeTool}. Each means what it does for an agent. */
export interface CodeToolOptions extends z.input<typeof codeToolOptions> {}

/** A cell's result, and the text that the model is shown for it. */
export type CodeToolResult = CellResult & { observation: string };

/** A tool for the AI SDK's `generateText` and `streamText`, and the kernel behind it. */
export interface CodeTool {
  description: string;
  inputSchema: z.ZodType<{ code: string }>;
  execute(
    input: { code: string },
    options?: { abortSignal?: AbortSignal } & Pick<CellOptions, 'onOutput'>,
  ): Promise<CodeToolResult>;
  toModelOutput(given: { output: CodeToolResult }): { type: 'text'; value: string };
  /** For putting files in and taking them out. */
  kernel: Kernel;
  /** Closes the kernel, and the sandbox unless that was passed in. */
  close(): Promise<void>;
}

/** Opens a kernel, and gives a tool through which another framework's model can run code in it. */
export function createCodeTool(options: CodeToolOptions = {}): Promise<CodeTool> {
  return createCodeToolWithin(Number.POSITIVE_INFINITY, options);
}

/** The same, but if the description would be longer than this, it only names the tools. */
export async function createCodeToolWithin(
  maxDescriptionChars: number,
  options: CodeToolOptions,
): Promise<CodeTool> {
  const settings = parseOptions(codeToolOptions, options, 'createCodeTool');
  const { tools: given = [], onApproval } = settings;
  const { maxObservationChars } = sizesOf(settings);
  // A faulty tool is refused before the sandbox starts, which may install packages.
  nameTools(given);
  const source = new SandboxSource(settings.sandbox);

  try {
    const sandbox = await source.get();
    const dialect = chooseDialect(settings.language, sandbox.policy);
    const { language, title } = dialect;
    const purpose = `Runs ${title}, and returns what it prints and the value of its last expression. Variables and files stay from one call to the next.`;

    async function offer(own: readonly AnyTool[], foldsAll: boolean) {
      const reader = { dialect: () => dialect, maxObservationChars, foldsAll };
      const tools = [...own, ...lookUpFor(own, reader)];
      const toolbox = await openToolbox(tools);
      const pythonTools = language === 'python' ? tools.filter(isPythonTool) : [];
      const setting = { dialect, sandbox, toolbox, pythonTools, foldsAll };
      const parts = [purpose, describeKernel(setting), describeTools(setting)];
      return { tools, toolbox, description: parts.join('\n\n').trim() };
    }
    const full = await offer(given, false);
    const grouped = () => given.map((each) => ({ ...each, group: each.group ?? 'tools' }));
    const { tools, toolbox, description } =
      full.description.length <= maxDescriptionChars ? full : await offer(grouped(), true);
    const kernel = await sandbox.open({ tools, onApproval });

    return {
      description,
      inputSchema: z.object({ code: z.string().describe(`The ${title} to run, with no fence.`) }),
      kernel,
      close: () => kernel.close().finally(() => source.close()),

      async execute({ code }, { abortSignal: signal, onOutput } = {}) {
        const calls = new Map<string, CallRecord>();
        const result = await kernel.run(code, {
          language,
          signal,
          onOutput,
          onToolCall(call) {
            calls.set(call.id, { name: dialect.toToolName(call.tool), call });
          },
          onToolResult(result) {
            const record = calls.get(result.id);
            if (record) record.result = result;
          },
        });
        signal?.throwIfAborted();

        const hint = hintFor({ language, code, result, sandbox, toolNames: [...toolbox.keys()] });
        const value = result.answer ? dialect.toLiteral(result.answer.value) : result.value;
        const report = {
          results: [{ ...result, value }],
          calls: [...calls.values()],
          blocksSkipped: 0,
          hint,
        };
        return { ...result, observation: observe(report, maxObservationChars, dialect).text };
      },

      toModelOutput: ({ output }) => ({ type: 'text', value: output.observation }),
    };
  } catch (error) {
    await source.close();
    throw error;
  }
}
