/** Chats in a store. Each turn is a run that no request owns, and every reader follows the store. */
import type { Agent } from '../agent/agent.js';
import { queueTask } from '../agent/queued-task.js';
import { CodewrightError, messageOf, unless } from '../core/errors.js';
import { fieldOf } from '../core/unknown-values.js';
import type { Decision } from '../kernel/call-handler.js';
import { mediaTypeOf } from '../kernel/files.js';
import { digestOf } from '../runs/call-ids.js';
import { type AgentEvent, isAgentEvent } from '../runs/events.js';
import {
  type FileSlot,
  filesIn,
  isUnderWay,
  type RunSummary,
  type StoredFile,
} from '../runs/storage.js';
import type { Store } from '../runs/store.js';
import { Narrator, type Update } from './narrator.js';
import type { NewMessage, ShownTurn } from './protocol.js';

/** One user's chat, as one request has it. */
export interface Chat {
  /** Its id in the store, which no other user can name. */
  conversation: string;
  /** What `authenticate` gave. It is the `context` of any run that this request starts. */
  caller: { user: string };
  /** Aborts when the client has gone. It ends the reading of a run, and never the run. */
  signal: AbortSignal;
  urlOf(file: FilePlace): string;
}

/** A file of a turn, in the run that made it or in one nested there. */
export interface FilePlace {
  runId: string;
  name: string;
  part?: string | undefined;
  slot?: FileSlot | undefined;
}

const MAX_SHOWN_TURNS = 100;
/** Makes the id of a stored turn's message out of that of its run. */
const MESSAGE_SUFFIX = ':message';

/** All the chats of one agent. */
export class Chats {
  readonly #agent: Agent;
  readonly #store: Store;
  readonly #onError: (error: unknown) => void;
  /** By conversation, the last of the requests that are being taken. */
  readonly #lastRequests = new Map<string, Promise<unknown>>();

  constructor(agent: Agent, store: Store, onError: (error: unknown) => void) {
    this.#agent = agent;
    this.#store = store;
    this.#onError = onError;
  }

  /** Starts a turn. A message that is sent again gets its turn again, resumed if that was cut off. */
  send(chat: Chat, { id, text, files: attached }: NewMessage): Promise<AsyncIterable<Update>> {
    const { conversation, caller } = chat;
    return this.#inOrder(chat, async () => {
      const runId = id.endsWith(MESSAGE_SUFFIX)
        ? id.slice(0, -MESSAGE_SUFFIX.length)
        : digestOf([conversation, id]);
      const [last] = await this.#store.storage.list({ conversation, limit: 1 });

      if (last?.runId === runId && last.task === text) {
        const isCutOff = last.status === 'interrupted' || last.status === 'failed';
        if (isCutOff) await this.#resume(runId, {});
        return this.#updatesOf(chat, runId);
      }
      if (id.endsWith(MESSAGE_SUFFIX) || (await this.#store.getRun(runId))) {
        const message = 'An earlier message cannot be edited or answered again. Send a new one.';
        throw new CodewrightError('run-exists', message);
      }
      if (last && isUnderWay(last)) {
        const message = 'The last message is still being answered. Wait for that, or stop it.';
        throw new CodewrightError('run-busy', message);
      }
      // The user has moved on, so its calls are never to be made.
      if (last?.status === 'paused') await this.#store.cancelRun(last.runId);
      const files = [...(await this.#strandedFiles(last, attached)), ...attached];

      // Stored first, so that any process can show it while its sandbox starts. Having a `user`, it
      // cannot change what all users share.
      const heading = { task: text, agent: this.#agent.name, conversation, user: caller.user };
      await queueTask(this.#store.storage, runId, { ...heading, context: caller, files }).then(
        () => void this.#start(runId).catch(this.#onError),
        // Another process has been sent the same message.
        unless('run-exists'),
      );
      return this.#updatesOf(chat, runId);
    });
  }

  /** Decides calls of the last turn, and gives what follows the pause that asked for them. */
  decide(chat: Chat, approvals: Record<string, Decision>): Promise<AsyncIterable<Update>> {
    const { conversation } = chat;
    return this.#inOrder(chat, async () => {
      const [last] = await this.#store.storage.list({ conversation, limit: 1 });
      const reader = last && (await this.#store.storage.read(last.runId));
      const events = ((await reader?.events()) ?? []).filter(isAgentEvent);
      const pause = events.findLastIndex((event) => asksFor(event, Object.keys(approvals)));
      if (!last || pause < 0) {
        const message = "That call does not wait for approval in this chat's last turn.";
        throw new CodewrightError('approval-not-found', message);
      }

      await this.#resume(last.runId, approvals);
      return this.#updatesOf(chat, last.runId, events.slice(0, pause + 1));
    });
  }

  /** Its latest turns, oldest first. No turn's events are read until its updates are. */
  turns(chat: Chat, limit = MAX_SHOWN_TURNS): Promise<ShownTurn[]> {
    const { conversation } = chat;
    return this.#inOrder(chat, async () => {
      const turns: ShownTurn[] = [];
      for (const run of await this.#store.storage.list({ conversation, limit })) {
        turns.unshift(await this.#show(chat, run));
      }
      return turns;
    });
  }

  /** Undefined unless it is this chat's. */
  async file(chat: Chat, { runId, name, ...within }: FilePlace): Promise<StoredFile | undefined> {
    const run = await this.#store.getRun(runId);
    if (run?.conversation !== chat.conversation) return undefined;
    return (await this.#store.storage.read(runId)).file(name, within);
  }

  /** Stops the turn that is under way, if there is one. */
  stop(chat: Chat): Promise<void> {
    return this.#inOrder(chat, () => this.#stop(chat));
  }

  /** Erases its turns, files and variables. */
  erase(chat: Chat): Promise<void> {
    return this.#inOrder(chat, async () => {
      await this.#stop(chat);
      await this.#store.memory.clear(chat.conversation);
      if (this.#agent.memory !== this.#store.memory) {
        await this.#agent.memory.clear(chat.conversation);
      }
    });
  }

  async #stop({ conversation }: Chat): Promise<void> {
    const [last] = await this.#store.storage.list({ conversation, limit: 1 });
    if (last && isUnderWay(last)) await this.#store.cancelRun(last.runId);
  }

  /**
   * The attachments of a turn that was stopped before they reached a kernel, less any that are `newer`.
   * Those of one that failed stay behind, as they may be why it did.
   */
  async #strandedFiles(last: RunSummary | undefined, newer: StoredFile[]): Promise<StoredFile[]> {
    if (last?.status !== 'interrupted') return [];
    const reader = await this.#store.storage.read(last.runId);
    if (reader.records(last.runId, 'beginning').length > 0) return [];
    const files = await filesIn(reader, last.runId, 'input');
    return files.filter((file) => !newer.some(({ name }) => name === file.name));
  }

  /** Drives a queued run until it ends or pauses. */
  async #start(runId: string): Promise<void> {
    try {
      await drain(this.#agent.resumeStream(runId));
    } catch (error) {
      this.#onError(error);
      // If it was never taken up, its readers would wait for ever.
      if ((await this.#store.getRun(runId))?.status !== 'queued') return;
      const { writer } = await this.#store.storage.takeOver(runId);
      await writer.abandon('failed', messageOf(error));
    }
  }

  /** Settles once the run has taken the decisions and is under way. It goes on, whoever listens. */
  async #resume(runId: string, approvals: Record<string, Decision>): Promise<void> {
    const events = this.#agent.resumeStream(runId, { approvals });
    // A run that another request has resumed takes the decisions there.
    await events.next().catch(unless('run-busy'));
    drain(events).catch(this.#onError);
  }

  async #show(chat: Chat, { runId, task }: RunSummary): Promise<ShownTurn> {
    const names = (await this.#store.storage.read(runId)).fileNames(runId);
    const files = names
      .filter(({ slot }) => slot === 'input')
      .map(({ name }) => {
        const url = chat.urlOf({ runId, name, part: runId, slot: 'input' });
        return { name, mediaType: mediaTypeOf(name), url };
      });
    const message = { id: runId + MESSAGE_SUFFIX, text: task, files };
    return { runId, message, updates: this.#updatesOf(chat, runId) };
  }

  /** A turn's updates, for as long as it is under way, less those of the events that were `seen`. */
  async *#updatesOf(chat: Chat, runId: string, seen: AgentEvent[] = []): AsyncGenerator<Update> {
    const narrator = new Narrator(({ name }, made) =>
      chat.urlOf({ runId, name, part: made.runId, slot: made.cell }),
    );
    narrator.skip(seen);
    yield { type: 'start', runId };

    try {
      const following = { after: seen.at(-1)?.seq, signal: chat.signal };
      for await (const event of this.#store.follow(runId, following)) {
        if (isAgentEvent(event)) yield* narrator.add(event);
      }
      const run = await this.#store.getRun(runId);
      yield* narrator.end(run?.status === 'failed' ? 'failed' : 'stopped');
    } catch (error) {
      this.#onError(error);
      yield* narrator.end('failed');
    }
  }

  /** A chat's requests are taken one at a time, so each finds what the last has stored. */
  #inOrder<Result>({ conversation }: Chat, work: () => Promise<Result>): Promise<Result> {
    const working = (this.#lastRequests.get(conversation) ?? Promise.resolve()).then(work);
    const last = Promise.allSettled([working]).then(() => {
      if (this.#lastRequests.get(conversation) === last) this.#lastRequests.delete(conversation);
    });
    this.#lastRequests.set(conversation, last);
    return working;
  }
}

/** Reads a run's events to their end. To be stopped is no failure. */
async function drain(events: AsyncIterable<AgentEvent>): Promise<void> {
  try {
    for await (const _ of events);
  } catch (error) {
    if (fieldOf(error, 'name') !== 'AbortError') throw error;
  }
}

/** Whether this is a pause that waits for all those calls. */
function asksFor(event: AgentEvent, ids: string[]): boolean {
  if (event.type !== 'run-end' || event.parentId || event.result.status !== 'paused') return false;
  const waiting = event.result.approvals.map(({ id }) => id);
  return ids.every((id) => waiting.includes(id));
}
