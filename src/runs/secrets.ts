import { createHash } from 'node:crypto';
import { isRecord } from '../core/values.js';

// Anything shorter is a placeholder such as `none`.
const MIN_SECRET_CHARS = 8;
// So is a word or two, a number, or a phrase that says so. Masking those would rewrite ordinary text.
const WORD = String.raw`(?:\p{Lu}?\p{Ll}{1,15}|\p{Lu}{1,15}|\d{1,12})`;
const FEW_WORDS = new RegExp(`^(?!sk-)${WORD}(?:[-_ ]${WORD})?$`, 'u');
const PHRASE =
  /^(?=[\p{L}_ -]+$).*(?<!\p{L})(no|not|none|your|dummy|unused|placeholder)(?!\p{L})/iu;
// The names of our own fields must not change.
const MAX_OWN_NAME_CHARS = 13;

/** Where a key stood in some bytes, and its mark. */
export type Mask = readonly [offset: number, mark: string];

/**
 * Keeps API keys out of what is stored, should a task, a tool or an error quote one. A key becomes
 * a mark, which a process that has the same key can turn back, so a resumed run has it.
 */
export class Secrets {
  readonly #marks = new Map<string, string>();
  /** The keys that are masked, the longest first. A store may hold the marks of the others too. */
  #hidden: [key: string, mark: string][] = [];

  constructor() {
    this.learn();
  }

  /** Takes in these keys, and any in a variable whose name ends with `API_KEY`. */
  learn(...given: (string | undefined)[]): void {
    const named = Object.keys(process.env).filter((name) => name.endsWith('API_KEY'));
    for (const text of [...given, ...named.map((name) => process.env[name])]) {
      const key = JSON.stringify(text?.trim() ?? '').slice(1, -1);
      if (key.length < MIN_SECRET_CHARS || this.#marks.has(key)) continue;
      this.#marks.set(
        key,
        `[API key ${createHash('sha256').update(key).digest('hex').slice(0, 8)}]`,
      );
    }
    this.#hidden = [...this.#marks]
      .filter(([key]) => !FEW_WORDS.test(key) && !PHRASE.test(key))
      .sort(([a], [b]) => b.length - a.length);
  }

  /** Takes and gives JSON. */
  hide(json: string): string {
    const present = this.#hidden.filter(([key]) => json.includes(key));
    if (present.length === 0) return json;

    const hideIn = (text: string) =>
      present.reduce((kept, [key, mark]) => kept.replaceAll(JSON.parse(`"${key}"`), mark), text);
    const hideName = (name: string) => (name.length > MAX_OWN_NAME_CHARS ? hideIn(name) : name);
    return JSON.stringify(JSON.parse(json), (_, value) => {
      if (typeof value === 'string') return hideIn(value);
      if (!isRecord(value)) return value;
      return Object.fromEntries(
        Object.entries(value).map(([name, field]) => [hideName(name), field]),
      );
    });
  }

  /** Whether a text ends with what could be the start of a key. */
  mayGoOn(text: string): boolean {
    return this.#hidden.some(([key]) =>
      Array.from(key, (_, length) => key.slice(0, length)).some(
        (start) => start && text.endsWith(start),
      ),
    );
  }

  /** Overwrites each key with as many stars, so that a pickle stays sound. Undefined if there is none. */
  mask(bytes: Uint8Array): { data: Uint8Array; masks: Mask[] } | undefined {
    let data = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    const masks: Mask[] = [];
    for (const [key, mark] of this.#hidden) {
      for (let at = data.indexOf(key); at >= 0; at = data.indexOf(key, at + 1)) {
        if (masks.length === 0) data = Buffer.from(data);
        data.fill('*', at, at + Buffer.byteLength(key));
        masks.push([at, mark]);
      }
    }
    return masks.length > 0 ? { data, masks } : undefined;
  }

  /** The reverse of {@link mask}, in place, for the keys that this process knows. */
  unmask(data: Uint8Array, masks: readonly Mask[]): void {
    for (const [at, wanted] of masks) {
      const [key] = [...this.#marks].find(([, mark]) => mark === wanted) ?? [];
      if (key) data.set(Buffer.from(key), at);
    }
  }

  reveal(json: string): string {
    return [...this.#marks].reduce((text, [key, mark]) => text.replaceAll(mark, () => key), json);
  }
}
