/** Which of a reply's text is for the user, as it comes. */
import { REASONING_OPENER } from '../code/markers.js';

/** What follows one of these may be code to run, or reasoning. Only the reply's fate tells. */
const MAY_NOT_BE_WORDS = new RegExp(
  `\`\`\`|~~~|^[ \\t]*<(?:code|tool_call)>|${REASONING_OPENER.source}`,
  'im',
);
/** The next piece of text may make one of those out of this. */
const UNFINISHED_MARK = /(?:`{1,2}|~{1,2}|<[\w:]{0,12})$/;

/** The text of one reply. Each method gives what is to be added to what the user has seen. */
export class SpokenText {
  #written = '';
  #shownChars = 0;
  #isHeld = false;

  /** Takes the next piece. */
  add(piece: string): string {
    this.#written += piece;
    return this.#show((unshown) => unshown.replace(UNFINISHED_MARK, ''));
  }

  /** The reply is whole. */
  finish(): string {
    return this.#show((unshown) => unshown);
  }

  /** Whether the reply has this text and no other. */
  is(text: string): boolean {
    return this.#written.trim() === text;
  }

  /** The run has given this answer. Undefined if the reply does not end with it. */
  restOf(answer: string): string | undefined {
    const written = this.#written.trimEnd();
    if (!written.endsWith(answer)) return undefined;
    return written.slice(Math.max(this.#shownChars, written.length - answer.length));
  }

  #show(settledPartOf: (unshown: string) => string): string {
    if (this.#isHeld) return '';
    // From one character back, which tells whether the piece begins a line.
    const from = Math.max(0, this.#shownChars - 1);
    const mark = this.#written.slice(from).search(MAY_NOT_BE_WORDS);
    this.#isHeld = mark >= 0;

    const text = this.#isHeld
      ? this.#written.slice(this.#shownChars, from + mark)
      : settledPartOf(this.#written.slice(this.#shownChars));
    if (this.#shownChars === 0 && text.trim() === '') return '';
    this.#shownChars += text.length;
    return text;
  }
}
