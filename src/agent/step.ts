/** The two halves of a step: the model's reply, and running its code. */
import type { CodeBlock } from '../code/extract-code.js';
import { CodewrightError } from '../core/errors.js';
import type { MessageImage, Reply } from '../models/model.js';
import { hintFor } from './hints.js';
import { recordCalls, type StepReport } from './observation.js';
import type { Run } from './run.js';

const MAX_IMAGES = 4;
const MAX_IMAGE_BYTES = 3 * 2 ** 20;
const IMAGE_SIGNATURES: Record<string, number[]> = {
  'image/png': [0x89, 0x50, 0x4e, 0x47],
  'image/jpeg': [0xff, 0xd8, 0xff],
};

/** Gets the next reply, shrinking the history for as long as the model finds it too long. */
export async function askModel(run: Run<unknown>): Promise<Reply> {
  const { model, opening, signal, emit, usage } = run;
  const { history } = run.workspace;
  const step = run.steps + 1;

  for (;;) {
    signal.throwIfAborted();
    try {
      const reply = await model.reply({
        messages: [...opening, ...history.toMessages()],
        signal,
        onText: (text) => emit({ type: 'text-delta', step, text }),
        onRetry: () => emit({ type: 'text-delta', step, text: '', restart: true }),
      });
      run.steps = step;
      usage.inputTokens += reply.usage.inputTokens;
      usage.outputTokens += reply.usage.outputTokens;
      usage.totalTokens += reply.usage.totalTokens;
      emit({ type: 'reply', step, text: reply.text, usage: reply.usage });
      return reply;
    } catch (error) {
      const isTooLong = error instanceof CodewrightError && error.code === 'model-context';
      if (!isTooLong || !history.shrink()) throw error;
    }
  }
}

/** Runs a reply's blocks in order, until one fails or answers. */
export async function runBlocks(run: Run<unknown>, blocks: CodeBlock[]): Promise<StepReport> {
  const { emit, signal, runId, sandbox, toolNames, steps: step } = run;
  const kernel = await run.workspace.kernel(signal);
  const report: StepReport = { results: [], calls: [], blocksSkipped: 0, hint: undefined };

  for (const { language, code } of blocks) {
    const recorder = recordCalls(run.dialect);
    emit({ type: 'cell-start', step, language, code });
    const result = await kernel.run(code, {
      language,
      signal,
      runId,
      onOutput: (output) => emit({ type: 'output', ...output }),
      onToolCall(call) {
        recorder.onToolCall(call);
        emit({ type: 'tool-call', ...call });
      },
      onToolResult(toolResult) {
        recorder.onToolResult(toolResult);
        emit({ type: 'tool-result', ...toolResult });
      },
    });
    emit({ type: 'cell-end', step, result });

    for (const file of result.files) run.files.set(file.name, file);
    report.results.push(result);
    report.calls = recorder.calls;
    if (result.answer) return { ...report, hint: undefined };
    report.hint = hintFor({ language, code, result, sandbox, toolNames }) ?? report.hint;
    if (result.status !== 'ok' || result.state === 'lost') break;
  }
  return { ...report, blocksSkipped: blocks.length - report.results.length };
}

/** The last few pictures that a step made, if the model is to be shown them. */
export async function picturesOf(
  run: Run<unknown>,
  { results }: StepReport,
): Promise<MessageImage[]> {
  if (!run.limits.images || run.signal.aborted) return [];
  const made = new Map(
    results.flatMap(({ files }) => files.map((file) => [file.name, file] as const)),
  );
  const fitting = [...made.values()].filter(
    ({ mediaType, size }) => mediaType in IMAGE_SIGNATURES && size <= MAX_IMAGE_BYTES,
  );

  // A provider refuses the whole request over one file that is not what its name says.
  const files = await run.workspace.collect(fitting.slice(-MAX_IMAGES));
  return files
    .filter(({ data, mediaType }) =>
      IMAGE_SIGNATURES[mediaType]?.every((byte, index) => data[index] === byte),
    )
    .map(({ data, mediaType }) => ({ data, mediaType }));
}
