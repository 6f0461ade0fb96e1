/** Writes cells, each with the result that it must have. */
import { readFileSync } from 'node:fs';
import { append, freshVariables, NETWORK_STEPS, QUIET_STEPS, quote, STEPS } from './steps.js';

/**
 * @typedef {import('./steps.js').Scene} Scene
 * @typedef {keyof typeof STOPS} Stop
 * @typedef {{ code: string, timeoutMs?: number, status?: string, exitCode?: number,
 *   value?: string, answer?: { value: unknown }, errorName?: string }} Ending
 * @typedef {ReturnType<typeof cellOf>} Cell
 */

// The first `await` makes the kernel's event loop, which keeps two descriptors.
const SET_UP = `${readFileSync(new URL('set_up.py', import.meta.url), 'utf8')}
await asyncio.sleep(0)
descriptors_at_first = count_descriptors()`;
// Time enough, on a busy machine too, for the steps that come before the endless one.
const TIMEOUT_MS = 1000;

/** By the status that they lead to. */
const STOPS = {
  timeout: {
    errorName: 'Timeout',
    causes: [
      'while True: total += 1',
      'time.sleep(600)',
      'await asyncio.Event().wait()',
      'import re\nre.match("(a+)+$", "a" * 60 + "b")',
    ],
  },
  'out-of-memory': {
    errorName: 'MemoryError',
    causes: [
      'while True: items.append(b"x" * (8 << 20))',
      'while True: table = [table, b"x" * (1000 + len(items))]',
      'total = b"x" * 1_000_000_000',
    ],
  },
  crashed: {
    errorName: 'Crash',
    causes: ['os._exit(3)', 'os.abort()', 'journal.close()\nos._exit(0)'],
  },
};

/** @type {((scene: Scene) => Ending)[]} */
const ENDINGS = [
  () => ({ code: 'pass' }),
  ({ variables }) => ({ code: 'total', value: String(variables.total) }),
  auditEnding,
  ({ dice }) => {
    const errorName = dice.pick(['ValueError', 'KeyboardInterrupt', 'OSError']);
    const code = `raise ${errorName}(${quote(dice.text())})\ntotal = 0`;
    return { code, status: 'error', errorName, exitCode: 1 };
  },
  ({ dice }) => {
    const exitCode = 1 + dice.below(100);
    const code = `raise SystemExit(${exitCode})`;
    return { code, status: 'error', errorName: 'SystemExit', exitCode };
  },
];

/** The model of one kernel, which each cell that is written moves on. */
export class CellWriter {
  files;
  /** Its variables may have come from a snapshot, which keeps no generator or open file. */
  wasSaved = false;
  /** @type {Scene['variables'] | undefined} */
  #variables;
  #dice;
  #site;
  #steps;

  /** @param {import('./dice.js').Dice} dice @param {{ site?: string, files?: Map<string, string> }} place */
  constructor(dice, { site, files }) {
    this.#dice = dice;
    this.#site = site;
    this.#steps = site ? [...STEPS, ...NETWORK_STEPS] : STEPS;
    this.files = new Map(files);
  }

  /** The model of a kernel that is opened from this one's state. */
  saved() {
    const copy = new CellWriter(this.#dice, { site: this.#site, files: this.files });
    copy.#variables = structuredClone(this.#variables);
    copy.wasSaved = true;
    return copy;
  }

  ordinary() {
    const { scene, lines } = this.#begin(this.#steps, 1 + this.#dice.below(4));
    this.#keep(scene);
    return cellOf(lines, this.#dice.pick(ENDINGS)(scene), scene);
  }

  /** Changes variables, and then runs code that leaves the model as it is. @param {string} code */
  endingWith(code) {
    const { scene, lines } = this.#begin(QUIET_STEPS, 2);
    this.#keep(scene);
    return cellOf(lines, { code }, scene);
  }

  /** Answers with every variable. */
  audit() {
    const { scene, lines } = this.#begin(STEPS, 0);
    this.#keep(scene);
    return cellOf(lines, auditEnding(scene), scene);
  }

  /** Changes variables and is then stopped, so the model keeps those that it had. A quiet one writes no file.
   * @param {Stop} status */
  stopped(status, { isQuiet = false } = {}) {
    const dice = this.#dice;
    const { errorName, causes } = STOPS[status];
    const ending = { status, errorName, exitCode: status === 'timeout' ? 124 : 1 };

    // A limit this short lands anywhere: before the cell starts, or in the middle of a statement.
    if (status === 'timeout' && (!this.#variables || dice.below(2) === 0)) {
      const { scene, lines } = this.#begin(QUIET_STEPS, 4, { setsUp: false });
      const body = this.#variables && !this.wasSaved ? lines.join('\n') : 'total = 0';
      const code = `while True:\n${body.replace(/^/gm, '    ')}`;
      return cellOf([], { ...ending, code, timeoutMs: 1 + dice.below(30) }, scene);
    }

    const { scene, lines } = this.#begin(isQuiet ? QUIET_STEPS : this.#steps, dice.below(4));
    const damage = QUIET_STEPS.map((step) => step(scene));
    const timeoutMs = status === 'timeout' ? TIMEOUT_MS : undefined;
    return cellOf([...lines, ...damage], { ...ending, code: dice.pick(causes), timeoutMs }, scene);
  }

  /** @param {Scene} scene */
  #keep({ variables }) {
    this.#variables = variables;
    this.wasSaved = false;
  }

  /** @param {import('./steps.js').Step[]} steps @param {number} count */
  #begin(steps, count, { setsUp = !this.#variables } = {}) {
    /** @type {Scene} */
    const scene = {
      dice: this.#dice,
      files: this.files,
      site: this.#site,
      variables: structuredClone(this.#variables) ?? freshVariables(),
      effects: { stdout: '', stderr: '', written: new Set(), calls: [] },
    };
    if (setsUp && !this.files.has('journal.txt')) append(scene, 'journal.txt', '');
    const first = setsUp ? [SET_UP] : this.wasSaved ? [revival(scene)] : [];
    const lines = Array.from({ length: count }, () => this.#dice.pick(steps)(scene));
    return { scene, lines: [...first, ...lines] };
  }
}

/** Makes again what a snapshot has dropped. @param {Scene} scene */
function revival({ variables }) {
  return `if "squares" not in globals():
    squares = (n * n for n in itertools.count(${variables.squaresTaken}))
    journal = open("journal.txt", "a", encoding="utf-8")
    await asyncio.sleep(0)
    descriptors_at_first = count_descriptors()`;
}

/** @param {Scene} scene @returns {Ending} */
function auditEnding({ variables, files }) {
  const { total, items, table, balance, extras } = variables;
  const value = {
    total: String(total),
    items,
    table,
    square: (variables.squaresTaken++) ** 2,
    balance,
    extras: [...extras].sort(),
    files: [...files.keys()].sort(),
    newDescriptors: 0,
  };
  return { code: 'final_answer(audit())', answer: { value } };
}

/** @param {string[]} lines @param {Ending} ending @param {Scene} scene */
function cellOf(lines, ending, { files, effects: { written, ...effects } }) {
  const { code, timeoutMs, status = 'ok', exitCode = 0, value, answer, errorName } = ending;
  const state = status in STOPS ? 'restored' : 'kept';
  const sizes = [...written].sort().map((name) => [name, Buffer.byteLength(files.get(name) ?? '')]);
  return {
    code: [...lines, code].join('\n'),
    timeoutMs,
    expected: { status, state, exitCode, value, answer, errorName, sizes, ...effects },
  };
}
