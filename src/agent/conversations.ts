import { CodewrightError } from '../core/errors.js';
import type { Journal } from '../runs/journal.js';
import type { Memory, Turn, TurnEntry } from '../runs/memory.js';
import { RunState } from '../runs/run-state.js';
import type { RunPoint, RunStorage } from '../runs/storage.js';
import { readActions } from './actions.js';
import type { Dialect } from './dialects.js';
import { callsOf } from './live-cell.js';
import { describeUnfinished } from './observation.js';
import { checkFrom, type Part, partsOf, recordsUpTo } from './restore-point.js';
import type { Job } from './team.js';

/** A run's place in its conversation. */
export interface TurnPlace {
  /** The turns that it comes after. */
  earlier: Turn[];
  /** Keeps what the run has said so far. */
  save(entries: TurnEntry[]): Promise<void>;
}

/** Ends a turn that was stopped, so that the model does not take its task up again unasked. */
export const STOPPED: TurnEntry = {
  kind: 'observation',
  text: 'That task was stopped before its end. Do not go on with it unless you are asked to.',
};

/** Ends a turn that the model refused. */
export const REFUSED: TurnEntry = { kind: 'observation', text: 'That task was refused.' };

/** What later turns are shown of such a turn, whose own words would be refused again. */
const LEFT_OUT: TurnEntry[] = [
  { kind: 'task', text: '(A message that was refused is left out, with any work on it.)' },
  { kind: 'reply', text: '(Refused.)' },
];

const OVERTAKEN: TurnEntry = {
  kind: 'observation',
  text: 'That task was resumed after later ones had begun, in an interpreter of its own. The variables and files that it made since are not in yours.',
};

/** An agent's conversations: what came before each turn. */
export class Conversations {
  readonly #memory: Memory;

  constructor(memory: Memory) {
    this.#memory = memory;
  }

  /** For an outermost run, new or resumed. Nothing changes until its first `save`. */
  async place(job: Job, journal: Journal, hasBegun: boolean, dialect: Dialect): Promise<TurnPlace> {
    const { runId, conversation: id, from } = job;
    const { storage } = journal;
    const line = id === undefined ? [] : await this.#memory.load(id);
    const place = line.findIndex((turn) => turn.runId === runId);

    let earlier = place < 0 ? line : line.slice(0, place);
    let joins = place < 0;
    if (storage && hasBegun && place < 0) {
      earlier = await this.#turnsUpTo(storage, journal.reader?.follows(), dialect);
      // Unless it was killed as it began, a rewind has left it behind.
      joins = !journal.state.of(runId) || line.length === 0;
    } else if (storage && !hasBegun && from) {
      await checkFrom(storage, from);
      await checkMayJoin(storage, from, id, line);
      const replaced = from.before ? line.findIndex((turn) => turn.runId === from.runId) : -1;
      const end = from.before ? (await storage.read(from.runId)).follows() : from;
      earlier =
        replaced < 0 ? await this.#turnsUpTo(storage, end, dialect) : line.slice(0, replaced);
    } else if (storage && !hasBegun) {
      earlier = await this.#withKilledTurn(storage, id, earlier, dialect);
    }

    const isOvertaken = hasBegun && place >= 0 && place < line.length - 1;
    let mustReplace = joins && (hasBegun || from !== undefined);
    const save = async (own: TurnEntry[]) => {
      if (id === undefined || (place < 0 && !joins) || line[place]?.step !== undefined) return;
      const turn = { runId, entries: isOvertaken ? [...own, OVERTAKEN] : own };
      await (mustReplace ? this.#replace(id, [...earlier, turn]) : this.#memory.save(id, turn));
      mustReplace = false;
    };
    return { earlier, save };
  }

  /** A turn whose process died has only its task in the memory. The store has the rest. */
  async #withKilledTurn(
    storage: RunStorage,
    id: string | undefined,
    line: Turn[],
    dialect: Dialect,
  ) {
    const last = line.at(-1);
    const status = last && (await storage.find(last.runId))?.status;
    const [part] = last ? await partsOf(storage, [last]) : [];
    const isCutOff = status === 'interrupted' || status === 'failed';
    if (id === undefined || !part || !isCutOff || last?.step !== undefined) return line;

    const records = recordsUpTo(part);
    if (records.length === 0 || records.at(-1)?.isLast) return line;
    const turn = await turnOf(part, undefined, dialect);
    await this.#memory.save(id, turn);
    return [...line.slice(0, -1), turn];
  }

  /** The turns that led to a place, which a rewind may since have taken out of their conversation. */
  async #turnsUpTo(
    storage: RunStorage,
    end: RunPoint | undefined,
    dialect: Dialect,
  ): Promise<Turn[]> {
    const id = end && (await storage.find(end.runId))?.conversation;
    const line = id === undefined ? [] : await this.#memory.load(id);
    const turns: Turn[] = [];

    for (let at = end; at; ) {
      const { runId, step } = at;
      const place = line.findIndex((turn) => turn.runId === runId);
      const [part] = await partsOf(storage, [at]);
      if (place >= 0 && (!part || line[place]?.step === step) && at !== end) {
        return [...line.slice(0, place + 1), ...turns];
      }
      if (!part) break;
      turns.unshift(await turnOf(part, step, dialect));
      if (place >= 0) return [...line.slice(0, place), ...turns];
      at = part.reader.follows();
    }
    return turns;
  }

  async #replace(id: string, turns: Turn[]): Promise<void> {
    if (this.#memory.replace) return this.#memory.replace(id, turns);
    await this.#memory.clear(id);
    for (const turn of turns) await this.#memory.save(id, turn);
  }
}

async function checkMayJoin(
  storage: RunStorage,
  from: RunPoint,
  id: string | undefined,
  line: Turn[],
) {
  const isOwn = (await storage.find(from.runId))?.conversation === id;
  if (isOwn || line.length === 0 || line.some(({ runId }) => runId === from.runId)) return;
  const message = `from: that run is no turn of the conversation ${JSON.stringify(id)}. To branch from it, name a new conversation.`;
  throw new CodewrightError('run-mismatch', message);
}

/** A run's turn as its records have it, up to that step or whole. */
async function turnOf(part: Part, step: number | undefined, dialect: Dialect): Promise<Turn> {
  const { runId, reader } = part;
  const records = recordsUpTo(part, step);
  const entries = records.flatMap(({ added }) => added);
  const { steps = 0, cells = 0, isLast } = records.at(-1) ?? {};
  if (isLast) return { runId, entries };
  if (step !== undefined) return { runId, entries, step };

  const own = new RunState(await reader.events()).of(runId);
  const made = own?.steps.get(steps + 1)?.reply;
  const reply = made && readActions(made, dialect).written;
  const begun = [...(own?.cells.values() ?? [])].filter(({ number }) => number > cells);
  const calls = begun.flatMap((cell) => callsOf(cell, dialect));
  if (reply) {
    entries.push({ kind: 'reply', text: reply });
    entries.push({ kind: 'observation', text: describeUnfinished(calls, dialect) });
  }
  return { runId, entries: [...entries, STOPPED] };
}

/** The history that these turns make. */
export function historyOf(turns: readonly Turn[]): TurnEntry[] {
  return turns.flatMap(({ entries }) =>
    entries.at(-1)?.text === REFUSED.text ? LEFT_OUT : entries,
  );
}
