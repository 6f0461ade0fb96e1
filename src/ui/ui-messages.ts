/** The AI SDK's UI messages, which `useChat` speaks. Versions 6 and 7 both take all that is sent. */
import * as z from 'zod';
import { RUN_CODE } from '../agent/actions.js';
import { parseOptions } from '../core/options.js';
import type { AgentEvent } from '../runs/events.js';
import {
  eventStream,
  liveUpdates,
  PROBLEMS,
  runEvents,
  type StreamOptions,
  streamOptions,
} from './event-stream.js';
import type { Outcome, ShownFile, Update } from './narrator.js';
import {
  badRequest,
  base64In,
  chatId,
  newMessage,
  type Posted,
  parseRequest,
  type ShownTurn,
} from './protocol.js';

/** A run as the AI SDK's UI message stream. A client that leaves aborts it, at its next event. */
export function toUIMessageResponse(
  events: AsyncIterable<AgentEvent>,
  options: StreamOptions = {},
): Response {
  parseOptions(runEvents, events, 'toUIMessageResponse');
  const { onError } = parseOptions(streamOptions, options, 'toUIMessageResponse');
  return uiMessageStream(liveUpdates(events, onError));
}

/** One assistant's message, or the rest of one. */
export function uiMessageStream(updates: AsyncIterable<Update>): Response {
  async function* chunks() {
    for await (const update of updates) yield* chunksOf(update);
    yield '[DONE]';
  }
  return eventStream(chunks(), { 'x-vercel-ai-ui-message-stream': 'v1' });
}

function chunksOf(update: Update): object[] {
  switch (update.type) {
    case 'start':
      return [{ type: 'start', messageId: update.runId }];
    case 'step':
      return [{ type: 'start-step' }];
    case 'text-start':
    case 'text-end':
      return [update];
    case 'text':
      return [{ type: 'text-delta', id: update.id, delta: update.text }];
    case 'call': {
      const { id, tool, input } = update;
      // So that the page's `onToolCall` is not asked to run it.
      const call = { toolCallId: id, toolName: tool, input, providerExecuted: true };
      return [{ type: 'tool-input-available', ...call, dynamic: tool !== RUN_CODE }];
    }
    case 'progress':
    case 'result': {
      const { id: toolCallId, output } = update;
      const preliminary = update.type === 'progress' || undefined;
      return [{ type: 'tool-output-available', toolCallId, output, preliminary }];
    }
    case 'error':
      return [{ type: 'tool-output-error', toolCallId: update.id, errorText: update.message }];
    case 'denied': {
      // A denied part always has an `approval`, and only a request gives it one.
      const denial = { type: 'tool-output-denied', toolCallId: update.id };
      return update.wasAsked ? [denial] : [approvalRequest(update), denial];
    }
    case 'file':
      return [filePart(update.file)];
    case 'end':
      return lastChunks(update.outcome);
  }
}

function lastChunks(outcome: Outcome): object[] {
  const messageMetadata = metadataOf(outcome);
  const errorText = PROBLEMS[outcome.status];
  const told = { type: 'message-metadata', messageMetadata };
  if (errorText) return [told, { type: 'error', errorText }];
  if (outcome.status === 'stopped') return [told, { type: 'abort' }];
  if (outcome.status !== 'paused')
    return [{ type: 'finish', finishReason: 'stop', messageMetadata }];

  const finish = { type: 'finish', finishReason: 'tool-calls', messageMetadata };
  return [...outcome.approvals.map(approvalRequest), finish];
}

function metadataOf(outcome: Outcome): object {
  return outcome.status === 'paused' ? { status: outcome.status } : outcome;
}

function approvalRequest({ id }: { id: string }): object {
  return { type: 'tool-approval-request', approvalId: id, toolCallId: id };
}

/** A streamed file has no field for its name. */
function filePart({ mediaType, url, name }: ShownFile): object {
  return { type: 'file', mediaType, url, providerMetadata: { codewright: { name } } };
}

/** A chat's messages, but for the last answer. That comes by the stream, as it may be unfinished. */
export async function uiMessagesOf(turns: readonly ShownTurn[]): Promise<object[]> {
  const messages: object[] = [];
  for (const turn of turns) {
    const { id, text, files } = turn.message;
    const attached = files.map((file) => ({ ...filePart(file), filename: file.name }));
    messages.push({ id, role: 'user', parts: [...attached, { type: 'text', text }] });
    if (turn !== turns.at(-1)) messages.push(await answerOf(turn));
  }
  return messages;
}

/** The message that a client would make of a turn's stream. */
async function answerOf({ runId, updates }: ShownTurn): Promise<object> {
  const parts = new Map<string, Record<string, unknown>>();
  const change = (id: string, fields: object) => parts.set(id, { ...parts.get(id), ...fields });
  let metadata: object | undefined;

  for await (const update of updates) {
    if (update.type === 'step') change(`step ${parts.size}`, { type: 'step-start' });
    if (update.type === 'file') change(update.id, filePart(update.file));
    if (update.type === 'end') metadata = metadataOf(update.outcome);
    if (update.type === 'text') {
      const text = `${parts.get(update.id)?.text ?? ''}${update.text}`;
      change(update.id, { type: 'text', text, state: 'done' });
    }
    if (update.type === 'call') {
      const { id, tool, input } = update;
      const kind =
        tool === RUN_CODE ? { type: `tool-${tool}` } : { type: 'dynamic-tool', toolName: tool };
      // This stands only if a later turn has left its approval undecided.
      const ending = { state: 'output-error', errorText: 'This was never decided.' };
      change(id, { ...kind, toolCallId: id, input, providerExecuted: true, ...ending });
    }
    const blank = { output: undefined, errorText: undefined };
    if (update.type === 'result') {
      change(update.id, { ...blank, state: 'output-available', output: update.output });
    }
    if (update.type === 'error') {
      change(update.id, { ...blank, state: 'output-error', errorText: update.message });
    }
    if (update.type === 'denied') {
      const approval = { id: update.id, approved: false, reason: update.reason };
      change(update.id, { ...blank, state: 'output-denied', approval });
    }
  }
  return { id: runId, role: 'assistant', metadata, parts: [...parts.values()] };
}

const request = z.object({ id: chatId, messages: z.array(z.unknown()).min(1) });
const uiMessage = z.object({
  id: z.string().min(1),
  role: z.enum(['user', 'assistant']),
  parts: z.array(z.looseObject({ type: z.string() })),
});
const textPart = z.object({ text: z.string() });
const attachedPart = z.object({
  url: z.string(),
  mediaType: z.string(),
  filename: z.string().optional(),
});
const decidedPart = z.object({
  approval: z.object({ id: z.string(), approved: z.boolean(), reason: z.string().optional() }),
});

/** Reads what `useChat` posts. Only its last message counts. */
export function readUiMessages(body: unknown): Posted {
  const { id, messages } = parseRequest(request, body);
  const last = parseRequest(uiMessage, messages.at(-1));
  const partsWith = <Part>(field: string, value: string, shape: z.ZodType<Part>) =>
    last.parts.filter((part) => part[field] === value).map((part) => parseRequest(shape, part));
  const posted = { chatId: id, respond: uiMessageStream };

  if (last.role === 'user') {
    const texts = partsWith('type', 'text', textPart).map(({ text }) => text);
    const attachments = partsWith('type', 'file', attachedPart).map((part) => ({
      name: part.filename,
      mediaType: part.mediaType,
      base64: base64In(part.url),
    }));
    return { ...posted, message: newMessage(last.id, texts, attachments) };
  }

  const decisions = partsWith('state', 'approval-responded', decidedPart).map(
    ({ approval: { id, ...decision } }) => [id, decision] as const,
  );
  if (decisions.length > 0) return { ...posted, decisions: Object.fromEntries(decisions) };
  throw badRequest("The last message must be the user's, or hold decisions on approvals.");
}
