import { createHash } from 'node:crypto';
import { isRecord } from '../core/values.js';

// Anything shorter is a placeholder such as `none`.
const MIN_SECRET_CHARS = 8;
// A placeholder may be any word, and the names of our own fields must not change.
const MAX_OWN_NAME_CHARS = 13;

/**
 * Keeps API keys out of what is stored, should a task, a tool or an error quote one. A key becomes
 * a mark, which a process that has the same key can turn back, so a replay sees what the run saw.
 */
export class Secrets {
  readonly #marks = new Map<string, string>();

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
  }

  /** Takes and gives JSON. */
  hide(json: string): string {
    const present = [...this.#marks].filter(([key]) => json.includes(key));
    if (present.length === 0) return json;
    present.sort(([a], [b]) => b.length - a.length);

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

  reveal(json: string): string {
    return [...this.#marks].reduce((text, [key, mark]) => text.replaceAll(mark, () => key), json);
  }
}
