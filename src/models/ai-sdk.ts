/** A message of a text prompt, in the form that versions 3 and 4 of the specification share. */
export type AiSdkMessage =
  | { role: 'system'; content: string }
  | { role: 'user'; content: { type: 'text'; text: string }[] }
  | { role: 'assistant'; content: { type: 'text'; text: string }[] };

/** What Codewright passes to `doStream`. */
export interface AiSdkCall {
  prompt: AiSdkMessage[];
  abortSignal?: AbortSignal;
  maxOutputTokens?: number;
}

/**
 * A language model from an AI SDK provider. Only what Codewright uses is listed, so models fit
 * whichever version of the SDK they come from, and its types need not be installed.
 */
export interface AiSdkModel {
  readonly specificationVersion: 'v3' | 'v4';
  readonly provider: string;
  readonly modelId: string;
  doStream(call: AiSdkCall): PromiseLike<{ stream: ReadableStream<unknown> }>;
}
