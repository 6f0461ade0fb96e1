/** `codewright runs` and its subcommands. */

import { writeFile } from 'node:fs/promises';
import { messageOf, systemCodeOf } from '../../core/errors.js';
import { formatBytes, printable, printableJson, truncate } from '../../core/text.js';
import { changesOf } from '../../runs/journal.js';
import { RunState } from '../../runs/run-state.js';
import { toLiteral } from '../../tools/syntax.js';
import { diffLines, sayLeftOut } from '../changes.js';
import { UsageError } from '../exit.js';
import type { AgentFlags } from '../flags.js';
import type { Session } from '../session.js';
import { hanging, print, printJson, resultLines, say } from '../terminal/print-result.js';
import { RunView } from '../terminal/run-view.js';
import { argumentLines, Screen } from '../terminal/screen.js';
import { completeId, openStoredRuns } from './command-store.js';
import { toNotebook, turnsUpTo } from './notebook.js';

/** The flags of those subcommands. */
interface RunsFlags extends Pick<AgentFlags, 'store' | 'json' | 'verbose' | 'out'> {
  limit?: number;
  before?: string;
  /** In days. */
  olderThan?: number;
  rewindMb?: number;
}

const DAY_MS = 86_400_000;
const ID_CHARS = 8;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

/** Newest first. */
export async function listRuns(session: Session, flags: RunsFlags): Promise<void> {
  const storage = await openStoredRuns(session, flags);
  const { limit = 20 } = flags;
  const before = flags.before && (await completeId(storage, flags.before));
  const runs = await storage.list({ limit, before });
  if (flags.json) return printJson(runs);
  if (runs.length === 0) return say('There are no runs.');

  const ids = runs.map(({ runId }) =>
    printable(UUID.test(runId) ? runId.slice(0, ID_CHARS) : runId),
  );
  const width = Math.max(...ids.map((id) => id.length));
  const room = Math.max(20, (process.stdout.columns || 120) - width - 34);
  for (const [index, { status, startedAt, task }] of runs.entries()) {
    const gist = truncate(printable(task.slice(0, 1000).trim().replace(/\s+/g, ' ')), room);
    print(`${ids[index]?.padEnd(width)}  ${localTime(startedAt)}  ${status.padEnd(11)}  ${gist}`);
  }
  const hasOlder = (await storage.list({ limit: 1, before: runs.at(-1)?.runId })).length > 0;
  if (hasOlder) say(`For older ones, add --before ${ids.at(-1)}`);
}

/** Draws a run again, as it looked when it ran. */
export async function showRun(session: Session, given: string, flags: RunsFlags): Promise<void> {
  const storage = await openStoredRuns(session, flags);
  const runId = await completeId(storage, given);
  const summary = await storage.find(runId);
  const events = await (await storage.read(runId)).events();
  const state = new RunState(events);
  const { approvals } = state;
  if (flags.json) return printJson({ ...summary, approvals, events });

  const screen = new Screen(process.stdout);
  screen.line(screen.colors.bold(printable(`Run ${runId}: ${summary?.status}`)));
  print(`Task: ${summary?.task}`);
  const view = new RunView(screen, flags.verbose);
  for (const event of events) view.show(event);
  screen.clearStatus();

  const result = state.of(runId)?.ending;
  if (result?.status === 'completed') print(...resultLines(result.results));
  if (result?.status === 'answered') print(`Answer: ${toLiteral(result.answer)}`);
  if (summary?.error) print(hanging(`Error: ${summary.error}`));
  for (const call of approvals) print(`Waiting: ${call.tool} (${call.id})`, ...argumentLines(call));
}

/** A terminal gets the diff with its control characters escaped, and a pipe gets it exactly. */
export async function printChanges(
  session: Session,
  given: string,
  flags: RunsFlags,
): Promise<void> {
  const { diff } = await storedChanges(session, given, flags);
  const screen = new Screen(process.stdout);
  if (process.stdout.isTTY) for (const line of diffLines(diff, screen)) screen.line(line);
  else process.stdout.write(diff);
}

/** It does not ask. */
export async function applyChanges(
  session: Session,
  given: string,
  flags: RunsFlags,
): Promise<void> {
  const changes = await storedChanges(session, given, flags);
  await changes.apply();
  print(...changes.files.map(({ name, kind }) => `${kind.padEnd(7)}  ${JSON.stringify(name)}`));
}

async function storedChanges(session: Session, given: string, flags: RunsFlags) {
  const storage = await openStoredRuns(session, flags);
  const runId = await completeId(storage, given);
  const changes = await changesOf(await storage.read(runId), runId);
  if (!changes)
    throw new UsageError('That run has no changes. It needs --workspace, and must have ended.');
  sayLeftOut(changes);
  return changes;
}

/** Deletes none unless all the ids are known. */
export async function deleteRuns(
  session: Session,
  given: string[],
  flags: RunsFlags,
): Promise<void> {
  const storage = await openStoredRuns(session, flags);
  const ids = [...new Set(await Promise.all(given.map((id) => completeId(storage, id))))];
  await storage.delete(ids);
  for (const runId of ids) say(`Deleted ${runId}`);
}

/** Removes old runs and states, and makes the file smaller. */
export async function pruneRuns(session: Session, flags: RunsFlags): Promise<void> {
  const storage = await openStoredRuns(session, flags);
  const { olderThan, rewindMb } = flags;
  const before =
    olderThan === undefined ? undefined : new Date(Math.max(0, Date.now() - olderThan * DAY_MS));
  const pruned = await storage.prune({ before, rewindMb });
  if (flags.json) return printJson(pruned);
  say(`Deleted ${pruned.runs} run(s), and freed ${formatBytes(pruned.freedBytes)}.`);
}

/** Writes a run, and the turns before it, as a Jupyter notebook. */
export async function exportRun(session: Session, given: string, flags: RunsFlags): Promise<void> {
  const storage = await openStoredRuns(session, flags);
  const runId = await completeId(storage, given);
  const notebook = await toNotebook(await turnsUpTo(storage, runId));
  const { out } = flags;
  if (out === undefined) return print(printableJson(notebook));

  await writeFile(out, `${JSON.stringify(notebook, null, 1)}\n`, { flag: 'wx' }).catch(
    (cause: unknown) => {
      const problem = systemCodeOf(cause) === 'EEXIST' ? 'it exists already' : messageOf(cause);
      throw new UsageError(`Could not write ${out}: ${problem}. Name another file.`, { cause });
    },
  );
  say(`Saved ${out}`);
}

function localTime(date: Date): string {
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return shifted.toISOString().slice(0, 16).replace('T', ' ');
}
