import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';

/** Choices that depend on the seed alone, so that a failure can be run again. */
export class Dice {
  #seed;
  #throws = 0;

  /** @param {string} seed */
  constructor(seed) {
    this.#seed = seed;
  }

  /** @param {number} limit */
  below(limit) {
    const digest = createHash('sha256')
      .update(`${this.#seed} ${this.#throws++}`)
      .digest();
    return digest.readUInt32BE() % limit;
  }

  /** @template Item @param {readonly Item[]} items */
  pick(items) {
    const item = items[this.below(items.length)];
    assert(item !== undefined);
    return item;
  }

  /** It has characters of each length in UTF-8, and those that JSON escapes. */
  text() {
    const letter = () => this.pick([...'abc "\\\té語🙂']);
    return Array.from({ length: 1 + this.below(12) }, letter).join('');
  }
}
