/** Work as a person sees it. A thread is a conversation, or a run that is in none. */
import * as z from 'zod';
import { startOfQueued } from '../agent/queued-task.js';
import { variablesAfter } from '../agent/variables.js';
import { truncate } from '../core/text.js';
import { usageSchema } from '../core/usage-schema.js';
import { addUsage, noUsage } from '../models/model.js';
import type { Memory } from '../runs/memory.js';
import { RunState } from '../runs/run-state.js';
import { isUnderWay, type RunReader, type RunStorage, type RunSummary } from '../runs/storage.js';
import type { Caller } from './callers.js';
import { runHeading } from './reports.js';

const MAX_TITLE_CHARS = 200;
const MAX_TURNS = 10_000;
const MAX_REMEMBERED = 5000;

const named = {
  id: z.string().describe("Its first run's. Any of its runs' ids leads to it."),
  title: z.string(),
};

/** What a person may call a thread. */
export const threadTitle = z.string().trim().min(1).max(MAX_TITLE_CHARS);

/** A thread in a list. */
export const threadHeading = z.object({ ...named, last: runHeading }).meta({ id: 'ThreadHeading' });

/** A thread, with the turns that its next one would follow. */
export const threadReport = z
  .object({
    ...named,
    conversation: z.string().optional(),
    turns: z.array(
      runHeading.extend({
        step: z.int().optional().describe('The thread goes on from this step, not from its end.'),
      }),
    ),
  })
  .meta({ id: 'Thread' });

/** What a thread has come to. */
export const threadContents = z
  .object({
    files: z.array(
      z.object({
        name: z.string(),
        size: z.int().optional().describe('Absent for one that was given.'),
        runId: z.string(),
        cell: z.int().optional().describe('The cell to download it as of, or 0 if it was given.'),
      }),
    ),
    variables: z.array(z.string()).describe('Such as "sales (DataFrame)".'),
    changedBy: z.string().optional().describe('The last turn that has changes to a workspace.'),
    usage: usageSchema.describe('Of its own runs, with those that were rewound.'),
  })
  .meta({ id: 'ThreadContents' });

/** What {@link threadHeading} describes. */
export type ThreadHeading = z.infer<typeof threadHeading>;

/** What {@link threadReport} describes. */
export type ThreadReport = z.infer<typeof threadReport>;

/** What {@link threadContents} describes. */
export type ThreadContents = z.infer<typeof threadContents>;

/** A run, as far as a thread takes it in. */
type Turn = RunSummary & { step?: number | undefined };

/** A thread's own runs, newest first, and its turns, which a branch shares with another. */
export interface Thread {
  runs: RunSummary[];
  turns: Turn[];
}

/** How a thread is known, by its first run. */
export function nameOf({ runId, title, workflow, task }: RunSummary) {
  return { id: runId, title: title ?? workflow ?? truncate(task.trim(), MAX_TITLE_CHARS) };
}

/** Reads threads from a store. */
export class ThreadReader {
  readonly #storage: RunStorage;
  readonly #memory: Memory;
  /** Of runs at rest, or each new turn would have all the earlier ones' events read again. */
  readonly #digests = new Map<string, ReturnType<typeof digestOf> & { asOf: number }>();

  constructor(storage: RunStorage, memory: Memory) {
    this.#storage = storage;
    this.#memory = memory;
  }

  /** As much of the thread that this run is in as is the caller's. */
  async around(run: RunSummary, caller: Caller): Promise<Thread> {
    const { conversation } = run;
    if (conversation === undefined) return { runs: [run], turns: [run] };
    // In this order, as a run is in the store before it is in the memory.
    const line = await this.#memory.load(conversation);
    const runs = await this.#storage.list({ conversation, user: caller.user, limit: MAX_TURNS });
    const byId = new Map(runs.map((each) => [each.runId, each]));

    const turns: Turn[] = [];
    for (const { runId, step } of line) {
      const summary = byId.get(runId) ?? (await this.#storage.find(runId));
      if (summary && caller.owns(summary)) turns.push({ ...summary, step });
    }

    // A run joins the memory as it begins, so these wait for that, or were stopped before it.
    const joined = new Set(line.map(({ runId }) => runId));
    const newest = runs.findIndex(({ runId }) => joined.has(runId));
    for (const late of runs.slice(0, newest < 0 ? undefined : newest).reverse()) {
      const reader = await this.#storage.read(late.runId);
      const hasBegun = reader.records(late.runId, 'beginning').length > 0;
      // It has been taken back, unless it is in a memory that this server does not have.
      if (hasBegun && !isUnderWay(late) && line.length > 0) continue;
      const from = isUnderWay(late) ? startOfQueued(reader, late.runId) : undefined;
      const replaced = turns.findIndex(({ runId }) => from?.before && from.runId === runId);
      if (replaced >= 0) turns.length = replaced;
      turns.push(late);
    }
    return { runs, turns };
  }

  async contentsOf({ runs, turns }: Thread): Promise<ThreadContents> {
    const usage = noUsage();
    for (const run of runs) addUsage(usage, (await this.#digest(run)).usage);

    const files = new Map<string, ThreadContents['files'][number]>();
    const latest: Pick<ThreadContents, 'variables' | 'changedBy'> = { variables: [] };
    for (const turn of turns) {
      const { edits, variables, hasChanges } = await this.#digest(turn);
      for (const { name, file } of edits) {
        files.delete(name);
        if (file) files.set(name, { name, runId: turn.runId, ...file });
      }
      if (variables) latest.variables = variables;
      if (hasChanges) latest.changedBy = turn.runId;
    }
    return { files: [...files.values()], ...latest, usage };
  }

  async #digest(turn: Turn): Promise<ReturnType<typeof digestOf>> {
    const key = `${turn.step} ${turn.runId}`;
    const asOf = turn.updatedAt.getTime();
    const known = this.#digests.get(key);
    if (known?.asOf === asOf && !isUnderWay(turn)) return known;

    const reader = await this.#storage.read(turn.runId);
    const digest = digestOf(turn, reader, new RunState(await reader.events()));
    if (this.#digests.size >= MAX_REMEMBERED) this.#digests.clear();
    if (!isUnderWay(turn)) this.#digests.set(key, { ...digest, asOf });
    return digest;
  }
}

/** What a turn did to the files, in order, and what else it left. */
function digestOf({ runId, step }: Turn, reader: RunReader, state: RunState) {
  const own = state.of(runId);
  const cells = [...(own?.cells.values() ?? [])].filter((cell) => !step || cell.step <= step);
  const given = reader.fileNames(runId).filter(({ slot }) => slot === 'input');
  const ending = step ? undefined : own?.result;

  const edits: { name: string; file?: { size?: number; cell?: number } }[] = [
    ...given.map(({ name }) => ({ name, file: { cell: 0 } })),
    ...cells.flatMap(({ number: cell, result }) => [
      ...(result?.removed ?? []).map((name) => ({ name })),
      ...(result?.files ?? []).map(({ name, size }) => ({ name, file: { size, cell } })),
    ]),
    // Some come from no cell of its own, as after a handoff.
    ...(ending?.files ?? []).map(({ name, size }) => ({ name, file: { size } })),
  ];
  return {
    edits,
    variables: variablesAfter(reader, runId, cells.at(-1)?.number ?? 0),
    hasChanges: ending?.changes !== undefined,
    usage: own?.usage ?? noUsage(),
  };
}
