import type { ChatHistoryItem, LlamaModel, Token } from 'node-llama-cpp';
import type { Message } from '../../model.js';
import type { Runtime } from './start-runtime.js';

/**
 * Returns a function that lays messages out in the model's chat format, up to where its reply
 * starts. Only the format yields control tokens: `<|im_end|>` inside a message stays text.
 */
export function promptEncoder(
  { library }: Runtime,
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
    : { type: role, text: content };
}
