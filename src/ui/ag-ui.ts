/** The AG-UI protocol, version 1. */
import { randomUUID } from 'node:crypto';
import * as z from 'zod';
import { parseOptions } from '../core/options.js';
import { fieldOf } from '../core/unknown-values.js';
import type { Decision } from '../kernel/call-handler.js';
import type { AgentEvent } from '../runs/events.js';
import { eventStream, liveUpdates, PROBLEMS, runEvents, streamOptions } from './event-stream.js';
import type { Outcome, ShownFile, Update } from './narrator.js';
import {
  type Attachment,
  badRequest,
  base64In,
  chatId,
  newMessage,
  type Posted,
  parseRequest,
  type ShownTurn,
} from './protocol.js';

/** To AG-UI, a run is one request. */
interface Ids {
  threadId: string;
  runId: string;
}

const agUiOptions = streamOptions.extend({
  /** That of the `RunAgentInput` which this answers. Default: a new UUID. */
  threadId: z.string().default(() => randomUUID()),
  /** Likewise. */
  runId: z.string().default(() => randomUUID()),
});

/** The options of `toAgUiResponse`. */
export interface AgUiOptions extends z.input<typeof agUiOptions> {}

const decision = z.object({ approved: z.boolean(), reason: z.string().optional() });

/** A run as AG-UI events. A client that leaves aborts it, at its next event. */
export function toAgUiResponse(
  events: AsyncIterable<AgentEvent>,
  options: AgUiOptions = {},
): Response {
  parseOptions(runEvents, events, 'toAgUiResponse');
  const { onError, ...ids } = parseOptions(agUiOptions, options, 'toAgUiResponse');
  return eventStream(runOf(liveUpdates(events, onError), ids));
}

async function* runOf(updates: AsyncIterable<Update>, ids: Ids): AsyncGenerator<object> {
  yield { type: 'RUN_STARTED', ...ids };
  for await (const update of updates) yield* eventsOf(update, ids);
}

/** A whole thread as one run, which ends as its last turn does. */
async function* threadOf(turns: readonly ShownTurn[], ids: Ids): AsyncGenerator<object> {
  yield { type: 'RUN_STARTED', ...ids };
  for (const turn of turns) {
    const { id: messageId, text, files } = turn.message;
    yield* files.map((file) => fileEvent(`${messageId}:${file.name}`, 'attachment', file));
    yield { type: 'TEXT_MESSAGE_START', messageId, role: 'user' };
    yield { type: 'TEXT_MESSAGE_CONTENT', messageId, delta: text };
    yield { type: 'TEXT_MESSAGE_END', messageId };
    for await (const update of turn.updates) {
      if (update.type !== 'end' || turn === turns.at(-1)) yield* eventsOf(update, ids);
    }
  }
  if (turns.length === 0) yield { type: 'RUN_FINISHED', ...ids };
}

function eventsOf(update: Update, ids: Ids): object[] {
  switch (update.type) {
    case 'start':
    case 'step':
      return [];
    case 'text-start':
      return [{ type: 'TEXT_MESSAGE_START', messageId: update.id, role: 'assistant' }];
    case 'text':
      return [{ type: 'TEXT_MESSAGE_CONTENT', messageId: update.id, delta: update.text }];
    case 'text-end':
      return [{ type: 'TEXT_MESSAGE_END', messageId: update.id }];
    case 'call':
      return [
        { type: 'TOOL_CALL_START', toolCallId: update.id, toolCallName: update.tool },
        { type: 'TOOL_CALL_ARGS', toolCallId: update.id, delta: JSON.stringify(update.input) },
        { type: 'TOOL_CALL_END', toolCallId: update.id },
      ];
    case 'progress': {
      const value = { toolCallId: update.id, output: update.output };
      return [{ type: 'CUSTOM', name: 'code-output', value }];
    }
    case 'result':
      return [resultEvent(update.id, update.output)];
    case 'error':
      return [resultEvent(update.id, { error: update.message })];
    case 'denied':
      return [resultEvent(update.id, { denied: true, reason: update.reason })];
    case 'file':
      return [fileEvent(update.id, 'file', update.file)];
    case 'end':
      return [lastEvent(update.outcome, ids)];
  }
}

function resultEvent(toolCallId: string, result: unknown): object {
  const content = JSON.stringify(result);
  return { type: 'TOOL_CALL_RESULT', messageId: `${toolCallId}:result`, toolCallId, content };
}

function fileEvent(messageId: string, activityType: string, content: ShownFile): object {
  return { type: 'ACTIVITY_SNAPSHOT', messageId, activityType, content };
}

function lastEvent(outcome: Outcome, ids: Ids): object {
  const message = PROBLEMS[outcome.status];
  if (message) return { type: 'RUN_ERROR', message, code: outcome.status };

  const finished = { type: 'RUN_FINISHED', ...ids };
  if (outcome.status === 'answered') return { ...finished, result: outcome.answer ?? undefined };
  if (outcome.status !== 'paused') return { ...finished, outcome: { type: 'cancelled' } };

  const interrupts = outcome.approvals.map(({ id, tool }) => ({
    id,
    toolCallId: id,
    reason: 'tool_call',
    message: `Allow this call to ${tool}?`,
    responseSchema: z.toJSONSchema(decision),
  }));
  return { ...finished, outcome: { type: 'interrupt', interrupts } };
}

const resumeEntry = z.discriminatedUnion('status', [
  z.object({ interruptId: z.string(), status: z.literal('resolved'), payload: decision }),
  z.object({ interruptId: z.string(), status: z.literal('cancelled') }),
]);
const runAgentInput = z.object({
  threadId: chatId,
  runId: z.string(),
  messages: z.array(z.unknown()),
  resume: z.array(resumeEntry).default([]),
});
const mediaPart = z.object({
  type: z.enum(['image', 'audio', 'video', 'document']),
  source: z.object({ type: z.string(), value: z.string(), mimeType: z.string().default('') }),
  metadata: z.unknown().optional(),
});
const userMessage = z.object({
  id: z.string().min(1),
  content: z.preprocess(
    (content) => (typeof content === 'string' ? [{ type: 'text', text: content }] : content),
    z.array(
      z.discriminatedUnion('type', [
        z.object({ type: z.literal('text'), text: z.string() }),
        mediaPart,
      ]),
    ),
  ),
});

/** Reads a `RunAgentInput`. Only its `resume` and its last message count. */
export function readAgUi(body: unknown): Posted {
  const { threadId, runId, messages, resume } = parseRequest(runAgentInput, body);
  const ids = { threadId, runId };
  const posted = {
    chatId: threadId,
    respond: (updates: AsyncIterable<Update>) => eventStream(runOf(updates, ids)),
  };
  const isUsers = fieldOf(messages.at(-1), 'role') === 'user';

  // A client must cancel its interrupts before it may send a new message.
  if (isUsers && resume.every(({ status }) => status === 'cancelled')) {
    const { id, content } = parseRequest(userMessage, messages.at(-1));
    const texts = content.flatMap((part) => (part.type === 'text' ? part.text : []));
    const attachments = content.flatMap((part) => (part.type === 'text' ? [] : attachmentOf(part)));
    return { ...posted, message: newMessage(id, texts, attachments) };
  }
  if (resume.length > 0)
    return { ...posted, decisions: Object.fromEntries(resume.map(decisionIn)) };
  if (messages.length > 0) {
    throw badRequest("End `messages` with the user's, give a `resume`, or send none for a replay.");
  }
  return { chatId: threadId, replay: (turns) => eventStream(threadOf(turns, ids)) };
}

function decisionIn(entry: z.infer<typeof resumeEntry>): [string, Decision] {
  return [entry.interruptId, entry.status === 'resolved' ? entry.payload : { approved: false }];
}

function attachmentOf({ source, metadata }: z.infer<typeof mediaPart>): Attachment {
  const name = fieldOf(metadata, 'filename');
  return {
    name: typeof name === 'string' ? name : undefined,
    mediaType: source.mimeType,
    base64: source.type === 'data' ? source.value : base64In(source.value),
  };
}
