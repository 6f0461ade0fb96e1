import { clip } from '../core/text.js';
import type { Message, MessageImage } from '../models/model.js';
import type { TurnEntry } from '../runs/memory.js';

interface Entry extends TurnEntry {
  images?: MessageImage[];
}

const SHRUNK_CHARS = 300;
const GAP_NOTE = '(Earlier steps are left out to save room. Their variables still exist.)';

/** What has been said so far. It becomes messages only when the model is called. */
export class History {
  readonly #entries: Entry[];
  /** Those from the current task on, as they were before any was shrunk. */
  #own: TurnEntry[];
  #hasGap = false;

  constructor(entries: readonly TurnEntry[] = []) {
    this.#entries = entries.map((entry) => ({ ...entry }));
    this.#own = this.entries.slice(entries.findLastIndex(({ kind }) => kind === 'task'));
  }

  /** Without their pictures. */
  get entries(): TurnEntry[] {
    return this.#entries.map(({ kind, text }) => ({ kind, text }));
  }

  /** The current task's entries, none of them shrunk. */
  get ownEntries(): TurnEntry[] {
    return [...this.#own];
  }

  add(kind: Entry['kind'], text: string, images: MessageImage[] = []): void {
    if (kind === 'task') this.#own = [];
    this.#own.push({ kind, text });
    // Pictures are costly, so only the latest are kept.
    if (images.length > 0) dropImages(this.#entries);
    this.#entries.push({ kind, text, ...(images.length > 0 && { images }) });
  }

  /** Roles alternate, as some chat templates demand. */
  toMessages(): Message[] {
    const task = this.#currentTask();
    const messages: Message[] = [];
    for (const entry of this.#entries) {
      const role = entry.kind === 'reply' ? 'assistant' : 'user';
      const content = this.#hasGap && entry === task ? `${entry.text}\n\n${GAP_NOTE}` : entry.text;
      const last = messages.at(-1);
      const images = entry.images && { images: entry.images };
      if (last?.role === role) {
        Object.assign(last, images, { content: `${last.content}\n\n${content}` });
      } else messages.push({ role, content, ...images });
    }
    return messages;
  }

  /** Gives up the least useful text that is left, but never the task. False if there is none. */
  shrink(): boolean {
    const latest = this.#entries.at(-1)?.kind === 'task' ? [] : this.#entries.slice(-2);
    const older = this.#entries.filter((entry) => !latest.includes(entry));
    const isObservation = (entry: Entry) => entry.kind === 'observation';
    return (
      shorten(older.filter(isObservation)) ||
      dropImages(older) ||
      this.#dropOldest(older) ||
      dropImages(latest) ||
      shorten(latest.filter(isObservation)) ||
      shorten(latest)
    );
  }

  #currentTask(): Entry | undefined {
    return this.#entries.findLast((entry) => entry.kind === 'task');
  }

  /** Drops the older half: whole earlier tasks if there are any, and otherwise whole steps. */
  #dropOldest(older: Entry[]): boolean {
    const tasks = older.filter((entry) => entry.kind === 'task');
    const firstKept = tasks.length > 1 ? tasks[Math.ceil((tasks.length - 1) / 2)] : undefined;
    const steps = older.length - 1;

    if (firstKept) this.#entries.splice(0, this.#entries.indexOf(firstKept));
    else if (steps > 0) this.#entries.splice(1, Math.min(steps, 2 * Math.ceil(steps / 4)));
    else return false;

    this.#hasGap = true;
    return true;
  }
}

function shorten(entries: Entry[]): boolean {
  const long = entries.filter(({ text }) => text.length > SHRUNK_CHARS);
  for (const entry of long) entry.text = clip(entry.text, SHRUNK_CHARS);
  return long.length > 0;
}

function dropImages(entries: Entry[]): boolean {
  const pictured = entries.filter(({ images }) => images);
  for (const entry of pictured) entry.images = undefined;
  return pictured.length > 0;
}
