/** Having a loaded model write one reply: a thought and a block of Python. */
import { randomInt } from 'node:crypto';
import type {
  ChatHistoryItem,
  LlamaContextSequence,
  LlamaModel,
  SequenceEvaluateOptions,
  Token,
} from 'node-llama-cpp';
import { CodewrightError } from '../../core/errors.js';
import type { Message, ModelRequest, Reply } from '../model.js';

const MAX_REPLY_TOKENS = 1024;

/** With less room than this, shrinking the prompt is better than a reply that is cut short. */
const MIN_REPLY_TOKENS = 256;

const OPENING_FENCE = '```python';
const MAX_THOUGHT_CHARS = 200;

/**
 * In llama.cpp's GBNF: an optional line of thought, one non-empty Python block, and no more.
 * The thought can open no fence or tag, and no line of code can start with a backtick (`\x60`).
 */
export const REPLY_GRAMMAR = String.raw`
root    ::= thought? "${OPENING_FENCE}\n" line (line | blank)* "\x60\x60\x60"
thought ::= [^\x60<~ \t\r\n] [^\x60<\r\n]{0,${MAX_THOUGHT_CHARS - 1}} "\n" "\n"?
line    ::= [ \t]* [^\x60 \t\r\n] [^\r\n]* "\n"
blank   ::= [ \t]* "\n"
`;

const TEMPERATURE_PER_REPEAT = 0.6;
const MAX_TEMPERATURE = 1.2;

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
  const known = prompt.slice(0, -1);
  const allowShift = false;
  await sequence.adaptStateToTokens(known, allowShift);

  const { batchSize } = sequence.context;
  for (let start = sequence.nextTokenIndex; start < known.length; start += batchSize) {
    betweenBatches();
    await sequence.evaluateWithoutGeneratingNewTokens(known.slice(start, start + batchSize));
  }
  betweenBatches();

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
    onText?.(piece);
  }

  const usage = { inputTokens: prompt.length, outputTokens: tokens.length };
  return { text, finish, usage: { ...usage, totalTokens: prompt.length + tokens.length } };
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

/**
 * Returns a function that lays messages out in the model's chat format, up to where its reply
 * starts. Only the format yields control tokens: `<|im_end|>` inside a message stays text.
 */
export function promptEncoder(
  library: typeof import('node-llama-cpp'),
  model: LlamaModel,
): (messages: readonly Message[]) => Token[] {
  const format = library.resolveChatWrapper(model, {
    // The library's built-in formats only approximate a model's own: ChatML's adds a start token.
    type: model.fileInfo.metadata.tokenizer.chat_template ? 'jinjaTemplate' : 'auto',
    // The grammar leaves no room for a reasoning section.
    customWrapperSettings: { jinjaTemplate: { reasoning: false } },
    warningLogs: false,
  });

  return (messages) => {
    const chatHistory = messages.map(toHistoryItem).concat({ type: 'model', response: [] });
    const tokens = format
      .generateContextState({ chatHistory })
      .contextText.tokenize(model.tokenizer);

    const { bos, shouldPrependBosToken } = model.tokens;
    return shouldPrependBosToken && bos !== null && tokens[0] !== bos ? [bos, ...tokens] : tokens;
  };
}

function toHistoryItem({ role, content }: Message): ChatHistoryItem {
  return role === 'assistant'
    ? { type: 'model', response: [content] }
    : { type: role === 'system' ? role : 'user', text: content };
}

/**
 * The likeliest token makes the best code, but a small model that always takes it can write the
 * same failing code for ever. So sampling gets freer each time the latest code has come before.
 */
export function samplingFor(messages: readonly Message[]): { temperature: number; seed: number } {
  const attempts = messages.filter(({ role }) => role === 'assistant').map(codeOf);
  const latest = attempts.pop();
  const repeats = attempts.filter((code) => code === latest).length;

  return {
    temperature: Math.min(repeats * TEMPERATURE_PER_REPEAT, MAX_TEMPERATURE),
    // The library's default seed changes only once a second.
    seed: randomInt(2 ** 31),
  };
}

function codeOf({ content }: Message): string {
  return content.slice(Math.max(0, content.indexOf(OPENING_FENCE))).trim();
}
