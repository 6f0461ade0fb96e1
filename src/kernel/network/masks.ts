/** Keeps the values of `network.headers` out of what servers send back. */
import { Transform } from 'node:stream';
import type { NetworkOptions } from './options.js';

// Masking these, or anything shorter, would rewrite ordinary data.
const PLAIN_HEADER = /^(accept.*|content-type|origin|referer|user-agent|.*version)$/i;
const MIN_SECRET_CHARS = 8;

/** Overwrites each secret with as many stars, so that lengths stay true. */
export class Masks {
  readonly #forms: Buffer[];

  constructor({ headers = {} }: NetworkOptions) {
    const secrets = Object.values(headers)
      .flatMap((each) => Object.entries(each))
      .flatMap(([name, value]) => (PLAIN_HEADER.test(name) ? [] : partsOf(value)));
    this.#forms = [...new Set(secrets.flatMap(spellingsOf))]
      .filter((form) => form.length >= MIN_SECRET_CHARS)
      .map((form) => Buffer.from(form))
      .sort((one, other) => other.length - one.length);
  }

  get areNeeded(): boolean {
    return this.#forms.length > 0;
  }

  /** For a header's text, which has one character for each byte. */
  inText(text: string): string {
    return this.#inPlace(Buffer.from(text, 'latin1')).toString('latin1');
  }

  /** Holds back the end of a chunk for as long as that could be the start of a secret. */
  inStream(): Transform {
    let held = Buffer.alloc(0);
    return new Transform({
      transform: (chunk: Buffer, _encoding, done) => {
        const data = this.#inPlace(held.length > 0 ? Buffer.concat([held, chunk]) : chunk);
        const end = data.length - this.#openEnd(data);
        held = Buffer.from(data.subarray(end));
        done(null, data.subarray(0, end));
      },
      flush: (done) => done(null, held),
    });
  }

  #inPlace(data: Buffer): Buffer {
    for (const form of this.#forms) {
      for (let at = data.indexOf(form); at >= 0; at = data.indexOf(form, at + form.length)) {
        data.fill('*', at, at + form.length);
      }
    }
    return data;
  }

  #openEnd(data: Buffer): number {
    let longest = 0;
    for (const form of this.#forms) {
      const tail = data.subarray(Math.max(0, data.length - form.length + 1));
      const start = form.subarray(0, 1);
      for (let at = tail.indexOf(start); at >= 0; at = tail.indexOf(start, at + 1)) {
        const length = tail.length - at;
        if (tail.subarray(at).equals(form.subarray(0, length))) longest = Math.max(longest, length);
      }
    }
    return longest;
  }
}

/** A server may quote a token without its scheme, one cookie of several, or a decoded password. */
function partsOf(value: string): string[] {
  const basic = /^basic (\S+)$/i.exec(value)?.[1];
  const decoded = basic ? Buffer.from(basic, 'base64').toString() : '';
  const words = value.split(/[\s;,]+/);
  const assigned = words.map((word) => word.replace(/^[\w-]+="?(?=[^=])|"$/g, ''));
  return [value, ...words, ...assigned, decoded, decoded.slice(decoded.indexOf(':') + 1)];
}

/** As it is, and as JSON, a URL or base64 would have it. */
function spellingsOf(secret: string): string[] {
  const json = JSON.stringify(secret).slice(1, -1);
  const url = encodeURIComponent(secret);
  const base64 = Buffer.from(secret).toString('base64').replace(/=+$/, '');
  const isLongEnough = secret.length >= MIN_SECRET_CHARS;
  return isLongEnough ? [secret, json, json.replaceAll('/', '\\/'), url, base64] : [];
}
