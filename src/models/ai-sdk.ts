/** How each version of the specification holds a file's bytes. Nothing else that we send differs. */
interface FileData {
  v3: Uint8Array;
  v4: { type: 'data'; data: Uint8Array };
}

/** The versions of the AI SDK's model specification that Codewright speaks. */
export type AiSdkVersion = keyof FileData;

type TextPart = { type: 'text'; text: string };
type FilePart<Data> = { type: 'file'; data: Data; mediaType: string };

/** A message of a prompt. `Data` is the form that an image's bytes take. */
export type AiSdkMessage<Data> =
  | { role: 'system'; content: string }
  | { role: 'user'; content: (TextPart | FilePart<Data>)[] }
  | { role: 'assistant'; content: TextPart[] };

/** What Codewright passes to `doStream`. */
export interface AiSdkCall<Version extends AiSdkVersion = AiSdkVersion> {
  prompt: AiSdkMessage<FileData[Version]>[];
  abortSignal?: AbortSignal;
  maxOutputTokens?: number;
}

/** A language model that follows one version of the specification. */
export interface AiSdkModelOf<Version extends AiSdkVersion> {
  readonly specificationVersion: Version;
  readonly provider: string;
  readonly modelId: string;
  doStream(call: AiSdkCall<Version>): PromiseLike<{ stream: ReadableStream<unknown> }>;
}

/**
 * A language model from an AI SDK provider. Only what Codewright uses is listed, so models fit
 * whichever version of the SDK they come from, and its types need not be installed.
 */
export type AiSdkModel = AiSdkModelOf<'v3'> | AiSdkModelOf<'v4'>;
