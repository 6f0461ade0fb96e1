import { clip } from '../core/clip.js';
import { abortable } from '../core/timing.js';
import { estimateTokens } from '../models/tokens.js';
import type { Archive } from '../store/archive.js';
import type { Memory, Turn, TurnEntry } from '../store/memory.js';
import type { StoredFile } from '../store/records.js';
import { filesLeftBy } from './durable/timeline.js';
import type { Run } from './run.js';
import { Workspace } from './workspace.js';

/** What came before a run's task, and what its model is told about that. */
export interface Earlier {
  history: TurnEntry[];
  note: string;
  /** From a kernel that is gone. */
  leftFiles?: StoredFile[];
}

/** What a run gets from its conversation, if it is in one. */
export interface Setup {
  workspace: Workspace;
  earlier: Earlier;
  /** Called however the run ends. */
  remember(run: Run<unknown>): Promise<void>;
}

interface TurnRequest {
  conversation: string | undefined;
  isResumed: boolean;
  archive: Archive | undefined;
  signal: AbortSignal;
}

const NOTHING_EARLIER: Earlier = { history: [], note: '' };
const STOPPED: TurnEntry = {
  kind: 'observation',
  text: 'That task was stopped before its end. Do not go on with it unless you are asked to.',
};
const MAX_IDLE_KERNELS = 32;
const GIST_CHARS = 500;
const MAX_FILES_NAMED = 20;

/** An agent's conversations: their turns in memory, and a kernel for each of the recent ones. */
export class Conversations {
  readonly #memory: Memory;
  readonly #maxTokens: number;
  readonly #lastTurns = new Map<string, Promise<unknown>>();
  /** The least recently used is first. */
  readonly #idle = new Map<string, Workspace>();

  constructor(memory: Memory, maxTokens: number) {
    this.#memory = memory;
    this.#maxTokens = maxTokens;
  }

  /** A conversation's runs take turns in one workspace. Any other run has one to itself. */
  async take<Result>(
    request: TurnRequest,
    work: (setup: Setup) => Promise<Result>,
  ): Promise<Result> {
    const id = request.conversation;
    if (id === undefined) {
      const workspace = new Workspace();
      const setup = { workspace, earlier: NOTHING_EARLIER, async remember() {} };
      return work(setup).finally(() => workspace.close());
    }

    const before = this.#lastTurns.get(id) ?? Promise.resolve();
    const turn = abortable(before, request.signal).then(() => this.#turn(id, request, work));
    const last = Promise.allSettled([before, turn]).then(() => {
      if (this.#lastTurns.get(id) === last) this.#lastTurns.delete(id);
    });
    this.#lastTurns.set(id, last);
    return turn;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#idle.values()].map((workspace) => workspace.close()));
    this.#idle.clear();
  }

  async #turn<Result>(id: string, request: TurnRequest, work: (setup: Setup) => Promise<Result>) {
    const turns = request.isResumed ? [] : await this.#memory.load(id);
    const last = turns.at(-1)?.runId;
    const old = this.#idle.get(id);
    this.#idle.delete(id);
    // Another process may have taken a turn since, or the memory may have been cleared.
    const isCurrent = last !== undefined && old?.runIds.at(-1) === last;
    const workspace = (isCurrent && old) || new Workspace();

    const remember = async (run: Run<unknown>) => {
      if (run.isLost) workspace.runIds = [];
      const entries = [...run.history.ownEntries, ...(run.isInterrupted() ? [STOPPED] : [])];
      await this.#memory.save(id, { runId: run.runId, entries });
    };
    try {
      if (!isCurrent) await old?.close();
      const leftFiles =
        last && !isCurrent && request.archive ? filesLeftBy(request.archive, last) : [];
      const history = fitHistory(turns, this.#maxTokens);
      const note = last ? describeVariables(isCurrent, leftFiles) : '';
      return await work({ workspace, earlier: { history, note, leftFiles }, remember });
    } finally {
      this.#idle.set(id, workspace);
      await this.#closeOldest();
    }
  }

  async #closeOldest(): Promise<void> {
    const [oldest] = this.#idle;
    if (!oldest || this.#idle.size <= MAX_IDLE_KERNELS) return;
    this.#idle.delete(oldest[0]);
    await oldest[1].close();
  }
}

/** The latest turns that fit. Once one does not, it and older ones keep only their task and end. */
export function fitHistory(turns: readonly Turn[], maxTokens: number): TurnEntry[] {
  const cost = (entries: TurnEntry[]) =>
    entries.reduce((sum, { text }) => sum + estimateTokens(text), 0);
  const kept: TurnEntry[][] = [];
  let room = maxTokens;
  let keepsWhole = true;

  for (const { entries } of turns.toReversed()) {
    keepsWhole &&= cost(entries) <= room;
    const shown = keepsWhole ? entries : gistOf(entries);
    room -= cost(shown);
    if (room < 0) break;
    kept.push(shown);
  }
  return kept.reverse().flat();
}

function gistOf(entries: TurnEntry[]): TurnEntry[] {
  const ends = entries.filter((_, index) => index === 0 || index === entries.length - 1);
  return ends.map(({ kind, text }) => ({ kind, text: clip(text, GIST_CHARS) }));
}

function describeVariables(areThere: boolean, leftFiles: StoredFile[]): string {
  if (areThere) return 'Your variables and files from before are still there.';
  const names = leftFiles.slice(-MAX_FILES_NAMED).map(({ name }) => JSON.stringify(name));
  const files =
    names.length > 0 ? `These files are still there: ${names.join(', ')}.` : 'So are your files.';
  return `The interpreter has been restarted: your variables, functions and imports are lost. ${files}`;
}
