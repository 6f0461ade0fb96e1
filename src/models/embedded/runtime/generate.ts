import type { LlamaContextSequence, SequenceEvaluateOptions, Token } from 'node-llama-cpp';
import { CodewrightError } from '../../../core/errors.js';
import type { ModelRequest, Reply } from '../../model.js';

const MAX_REPLY_TOKENS = 1024;

/** With less room than this, shrinking the prompt is better than a reply that is cut short. */
const MIN_REPLY_TOKENS = 256;

interface GenerateOptions extends Pick<ModelRequest, 'signal' | 'onText'> {
  sampling: SequenceEvaluateOptions;
  adjustThreads(): void;
}

/** Continues a prompt. The start that it shares with the last one is not read again. */
export async function generate(
  sequence: LlamaContextSequence,
  prompt: Token[],
  { signal, onText, sampling, adjustThreads }: GenerateOptions,
): Promise<Reply> {
  const { model } = sequence;
  const limit = replyLimit(sequence.contextSize, prompt.length);

  const betweenBatches = () => {
    signal.throwIfAborted();
    adjustThreads();
  };

  // The last token is always evaluated, because that is what predicts the first of the reply.
  await readPrompt(sequence, prompt.slice(0, -1), betweenBatches);

  const tokens: Token[] = [];
  let decoded = 0;
  let text = '';
  let finish: Reply['finish'] = 'complete';

  for await (const token of sequence.evaluate(prompt.slice(-1), sampling)) {
    betweenBatches();
    if (tokens.length === limit) {
      finish = 'length';
      break;
    }
    tokens.push(token);

    // A character may span tokens. Until its last byte comes, it decodes as U+FFFD.
    const piece = model.detokenize(tokens.slice(decoded), false, tokens.slice(0, decoded));
    if (piece === '' || piece.endsWith('\uFFFD')) continue;
    decoded = tokens.length;
    text += piece;
    onText(piece);
  }

  const inputTokens = prompt.length;
  const outputTokens = tokens.length;
  return {
    text,
    finish,
    usage: { inputTokens, outputTokens, totalTokens: inputTokens + outputTokens },
  };
}

function replyLimit(contextTokens: number, promptTokens: number): number {
  // The library silently drops the start of the context rather than fill its last cell.
  const room = contextTokens - 1 - promptTokens;
  if (room >= MIN_REPLY_TOKENS) return Math.min(room, MAX_REPLY_TOKENS);

  throw new CodewrightError(
    'model-context',
    `The prompt has ${promptTokens} tokens, which leaves no room for a reply in the embedded ` +
      `model's context of ${contextTokens}. Shorten it, or name a model with a longer context.`,
  );
}

async function readPrompt(
  sequence: LlamaContextSequence,
  prompt: Token[],
  betweenBatches: () => void,
): Promise<void> {
  const allowShift = false;
  await sequence.adaptStateToTokens(prompt, allowShift);

  const { batchSize } = sequence.context;
  for (let start = sequence.nextTokenIndex; start < prompt.length; start += batchSize) {
    betweenBatches();
    await sequence.evaluateWithoutGeneratingNewTokens(prompt.slice(start, start + batchSize));
  }
  betweenBatches();
}
