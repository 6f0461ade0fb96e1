import { simulateReadableStream } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';

const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};

/** Calls `runCode` with each cell, or with each of a list at once, and then says "done". */
export function modelRunning(...steps: (string | string[])[]): MockLanguageModelV3 {
  let count = 0;
  function reply() {
    const calls = [steps.shift() ?? []].flat().map((code) => ({
      type: 'tool-call' as const,
      // The same in every conversation, as some servers' are.
      toolCallId: `call-${count++}`,
      toolName: 'runCode',
      input: JSON.stringify({ code }),
    }));
    const unified = calls.length > 0 ? ('tool-calls' as const) : ('stop' as const);
    return { calls, end: { finishReason: { unified, raw: undefined }, usage } };
  }

  return new MockLanguageModelV3({
    async doGenerate() {
      const { calls, end } = reply();
      const content = calls.length > 0 ? calls : [{ type: 'text' as const, text: 'done' }];
      return { ...end, content, warnings: [] };
    },
    async doStream() {
      const { calls, end } = reply();
      const chunks = [...calls, { type: 'finish' as const, ...end }];
      return { stream: simulateReadableStream({ chunks }) };
    },
  });
}

/** The tool results in the last prompt that a model was sent. */
export function shownTo(model: MockLanguageModelV3): unknown[] {
  const { prompt = [] } = [...model.doGenerateCalls, ...model.doStreamCalls].at(-1) ?? {};
  return prompt
    .flatMap((message) => (message.role === 'tool' ? message.content : []))
    .map((part) => ('output' in part && 'value' in part.output ? part.output.value : undefined));
}
