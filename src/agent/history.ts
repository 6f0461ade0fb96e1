import { clip } from '../core/text.js';
import { hashOf } from '../kernel/state/chunks.js';
import {
  type Calling,
  estimateTokens,
  IMAGE_TOKENS,
  type Message,
  type MessageImage,
} from '../models/model.js';
import type { TurnEntry } from '../runs/memory.js';

/** An image, and the file in the kernel that holds it. */
export type Picture = MessageImage & { name: string };

const SHRUNK_CHARS = 300;
const NOT_RUN = 'This call did not run.';
const TURN_ENDED = '(My turn ended here.)';
const PICTURES_FOLLOW = 'These are the pictures that your code made.';

/** What has been said so far. It becomes messages only when the model is called. */
export class History {
  readonly #entries: TurnEntry[];
  /** Those from the current task on, as they were before any was shrunk. */
  #own: TurnEntry[];
  /** By hash. Undefined for one that is not to be shown. */
  readonly #images = new Map<string, MessageImage | undefined>();

  constructor(entries: readonly TurnEntry[] = []) {
    this.#entries = entries.map((entry) => ({ ...entry }));
    this.#own = entries.slice(entries.findLastIndex(isTask));
  }

  /** All of them, with those that a summary now stands for. */
  get entries(): TurnEntry[] {
    return this.#entries.map((entry) => ({ ...entry }));
  }

  /** The current task's entries, none of them shrunk. */
  get ownEntries(): TurnEntry[] {
    return [...this.#own];
  }

  /** What the model is shown: the last summary, the task that it was made for, and all since. */
  get view(): readonly TurnEntry[] {
    const at = this.#entries.findLastIndex(({ kind }) => kind === 'summary');
    const [summary, task] = [this.#entries[at], this.#entries.slice(0, at).findLast(isTask)];
    return summary && task ? [summary, task, ...this.#entries.slice(at + 1)] : this.#entries;
  }

  /** The current task's last reply and what came of it, which the model has yet to see. */
  get latest(): readonly TurnEntry[] {
    const { view } = this;
    const at = view.findLastIndex(({ kind }) => kind === 'reply');
    return at > view.findLastIndex(isTask) ? view.slice(at) : [];
  }

  add(
    kind: TurnEntry['kind'],
    text: string,
    { pictures = [], ...more }: Pick<TurnEntry, 'native' | 'call'> & { pictures?: Picture[] } = {},
  ): void {
    const listed = pictures.map((picture) => ({ name: picture.name, hash: this.#keep(picture) }));
    if (kind === 'task') this.#own = [];
    this.#push({ kind, text, ...more, ...(listed.length > 0 && { pictures: listed }) });
  }

  /** The summary takes over the latest step's pictures, which the model has yet to see. */
  addSummary(text: string): void {
    const pictures = this.latest.flatMap((entry) => entry.pictures ?? []);
    this.#push({ kind: 'summary', text, ...(pictures.length > 0 && { pictures }) });
  }

  /** Entries hold only the names of their pictures. A file that has changed since is not shown. */
  async loadPictures(read: (names: string[]) => Promise<Picture[]>): Promise<void> {
    const missing = this.#pictures().filter(({ hash }) => !this.#images.has(hash));
    for (const { hash } of missing) this.#images.set(hash, undefined);
    for (const picture of await read(missing.map(({ name }) => name))) this.#keep(picture);
  }

  /** Users and the model take turns, as some chat templates demand, and every call has a result. */
  toMessages(calling: Calling = 'text'): Message[] {
    const messages: Message[] = [];
    let results: Message[] = [];
    const say = (message: Message) => {
      const last = messages.at(-1);
      if (last?.role !== message.role || message.calls) return void messages.push(message);
      last.content += `\n\n${message.content}`;
      last.echo = undefined;
      if (message.images) last.images = [...(last.images ?? []), ...message.images];
    };

    for (const { kind, text, native, call, pictures = [] } of this.view) {
      const shown = pictures.flatMap(({ hash }) => this.#images.get(hash) ?? []);
      const images = shown.length > 0 ? { images: shown } : undefined;
      const result = call === undefined ? undefined : results[call];

      if (kind === 'reply') {
        const { text: content, ...made } = (calling === 'tool' && native) || {
          text,
          calls: undefined,
        };
        results = made.calls?.map(() => ({ role: 'tool', content: NOT_RUN })) ?? [];
        say({ role: 'assistant', content, ...made });
        messages.push(...results);
      } else if (result) {
        result.content = text;
        // Many providers take images only from a user.
        if (images) say({ role: 'user', content: PICTURES_FOLLOW, ...images });
      } else {
        const followsResult = messages.at(-1)?.role === 'tool';
        // Some providers refuse a user's message straight after a call's result.
        if (followsResult && kind === 'task') say({ role: 'assistant', content: TURN_ENDED });
        const role = followsResult && kind === 'observation' ? 'tool' : 'user';
        say({ role, content: text, ...images });
      }
    }
    return messages;
  }

  /**
   * Gives up old output, or else pictures, or else half of the latest output if that is over
   * `minChars`. It holds only for this run. False if there is nothing to give up.
   */
  shrink(minChars = SHRUNK_CHARS): boolean {
    const { view, latest } = this;
    const isLong = ({ kind, text }: TurnEntry) =>
      kind === 'observation' && text.length > SHRUNK_CHARS;
    const old = view.filter((entry) => isLong(entry) && !latest.includes(entry));
    for (const entry of old) entry.text = clip(entry.text, SHRUNK_CHARS);
    if (old.length > 0) return true;

    const shown = this.#pictures().filter(({ hash }) => this.#images.get(hash));
    for (const { hash } of shown) this.#images.set(hash, undefined);
    if (shown.length > 0) return true;

    const long = latest.filter((entry) => isLong(entry) && entry.text.length > minChars);
    for (const entry of long)
      entry.text = clip(entry.text, Math.max(SHRUNK_CHARS, entry.text.length / 2));
    return long.length > 0;
  }

  #push(entry: TurnEntry): void {
    this.#own.push(entry);
    this.#entries.push({ ...entry });
  }

  #pictures() {
    return this.view.flatMap(({ pictures = [] }) => pictures);
  }

  #keep({ data, mediaType }: Picture): string {
    const hash = hashOf(data);
    this.#images.set(hash, { data, mediaType });
    return hash;
  }
}

/** Whether an entry is what the user said. */
export function isTask({ kind }: TurnEntry): boolean {
  return kind === 'task';
}

/** Roughly how many tokens these take in a prompt. */
export function tokensOf(entries: readonly TurnEntry[]): number {
  return entries.reduce((sum, { text, native, pictures = [] }) => {
    const reasoning = native?.echo?.parts.filter(({ type }) => type === 'reasoning') ?? [];
    const all = text + reasoning.map((part) => part.text).join('');
    return sum + estimateTokens(all) + pictures.length * IMAGE_TOKENS;
  }, 0);
}
