/** Waiting on a store for what any process does there: a run's events, its turn, or its stop. */
import { EventEmitter } from 'node:events';
import { unless } from '../core/errors.js';
import { whenAborted } from '../core/timing.js';
import {
  type EncodedEvent,
  isUnderWay,
  type RunStorage,
  type RunSummary,
  runNotFound,
} from './storage.js';

/** A store need not tell of every change that another process makes. It is asked this often. */
export const POLL_MS = 500;

/** The listeners of {@link RunStorage.watch}. */
export class Watchers {
  readonly #news = new EventEmitter().setMaxListeners(0);

  readonly watch: RunStorage['watch'] = (id, listener) => {
    this.#news.on(topicOf(id), listener);
    return { cancel: () => void this.#news.off(topicOf(id), listener) };
  };

  tell(id: string | undefined): void {
    this.#news.emit(topicOf(id));
  }
}

function topicOf(id: string | undefined): string {
  return id === undefined ? 'line' : `run ${id}`;
}

/** Yields at once, and then whenever that run, or else the line, may have changed. */
export async function* wakings(
  storage: RunStorage,
  id: string | undefined,
  signal: AbortSignal | undefined,
): AsyncGenerator<void> {
  let wake = () => {};
  const watchers = [storage.watch(id, () => wake()), whenAborted(signal, () => wake())];
  let timer: NodeJS.Timeout | undefined;
  try {
    while (!signal?.aborted) {
      // Made first, so that no change is missed while the caller looks.
      const woken = new Promise<void>((resolve) => {
        wake = resolve;
      });
      yield;
      timer = setTimeout(wake, POLL_MS);
      await woken;
      clearTimeout(timer);
    }
  } finally {
    for (const watcher of watchers) watcher.cancel();
  }
}

/**
 * The events after `seq`, while the run is under way. They are read a page at a time, so nothing is
 * kept for a reader that is slow, and no run waits for it. An empty page comes before each wait.
 */
export async function* pagesOf(
  storage: RunStorage,
  id: string,
  seq: number,
  signal: AbortSignal | undefined,
): AsyncGenerator<EncodedEvent[]> {
  let seen = seq;
  for await (const _ of wakings(storage, id, signal)) {
    for (let isAtEnd = false; !isAtEnd && !signal?.aborted; ) {
      const { events, isUnderWay } = await storage.eventsAfter(id, seen);
      isAtEnd = events.length === 0;
      if (isAtEnd && !isUnderWay) return;
      seen = events.at(-1)?.seq ?? seen;
      yield events;
    }
  }
}

/** Settles once no earlier turn of its conversation is under way. */
export async function awaitTurn(
  storage: RunStorage,
  id: string,
  conversation: string,
  signal: AbortSignal,
): Promise<void> {
  for await (const _ of wakings(storage, undefined, signal)) {
    const [first] = await storage.line(conversation);
    if (!first || first.runId === id) return;
  }
  signal.throwIfAborted();
}

/** Stops a run wherever it is driven, and waits for that. A paused one gives up its calls' wait. */
export async function cancelRun(storage: RunStorage, id: string): Promise<RunSummary> {
  for await (const _ of wakings(storage, id, undefined)) {
    const summary = await storage.find(id);
    if (!summary) break;
    if (isUnderWay(summary)) await storage.askToStop(id);
    else if (summary.status !== 'paused') return summary;
    else {
      const { writer, before } = (await storage.takeOver(id).catch(unless('run-busy'))) ?? {};
      // Another process may have resumed it meanwhile.
      const status = before?.status ?? 'paused';
      await writer?.release(status === 'paused' ? 'interrupted' : status, before?.error);
    }
  }
  throw runNotFound(id);
}
