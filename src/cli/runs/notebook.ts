import {
  type CodeCell,
  type JupyterOutput,
  type Notebook,
  withIds,
} from '../../code/notebook/format.js';
import { errorOutput } from '../../code/notebook/outputs.js';
import { splitReply } from '../../code/split-reply.js';
import { truncate } from '../../core/text.js';
import { isScript } from '../../kernel/backend.js';
import type { CellResult } from '../../kernel/cell-result.js';
import { mediaTypeOf } from '../../kernel/files.js';
import type { RunEvent } from '../../runs/events.js';
import {
  type CallState,
  type CellState,
  type NoteState,
  type PartState,
  RunState,
} from '../../runs/run-state.js';
import { filesIn, type RunPoint, type RunReader, type RunStorage } from '../../runs/storage.js';
import { toLiteral } from '../../tools/syntax.js';
import { canRunAgain, preparationsOf, runnableFormOf, standInsSource } from './stand-ins.js';

const KERNELS = {
  python: { name: 'python3', display_name: 'Python 3', language: 'python' },
  typescript: { name: 'deno', display_name: 'Deno', language: 'typescript' },
};
const MAX_CALLS_SHOWN = 50;
const MAX_VALUE_CHARS = 300;

/** A part of a run. The cells of one that `isCalled` do not run again, as its answer is recorded. */
interface Place {
  reader: RunReader;
  part: PartState;
  isCalled: boolean;
}

/** What a notebook holds, in order: Markdown, a cell that a run had, or what such cells need first. */
type Entry = string | (Place & { cell: CellState }) | (Place & { needs: CellState[] });

/** A run as far as a conversation has kept it. */
export interface ExportedTurn extends RunPoint {
  reader: RunReader;
}

/** A run, after the turns that led up to it and are still stored. */
export async function turnsUpTo(storage: RunStorage, runId: string): Promise<ExportedTurn[]> {
  const turns: ExportedTurn[] = [];
  for (let at: RunPoint | undefined = { runId }; at && (await storage.find(at.runId)); ) {
    const reader = await storage.read(at.runId);
    turns.unshift({ ...at, reader });
    at = reader.follows();
  }
  return turns;
}

/** Runs and those nested in them as a Jupyter notebook, which runs with no agent. */
export async function toNotebook(turns: ExportedTurn[]): Promise<Notebook> {
  const entries: Entry[] = [];
  for (const { reader, runId, step } of turns) {
    const part = new RunState(eventsUpTo(await reader.events(), runId, step)).of(runId);
    if (part) entries.push(...entriesOf({ reader, part, isCalled: false }));
  }
  const code = entries.flatMap((entry) =>
    typeof entry === 'object' && 'cell' in entry ? entry.cell : [],
  );
  const isAllScript = code.length > 0 && code.every(({ language }) => isScript(language));
  const kernelspec = isAllScript ? KERNELS.typescript : KERNELS.python;

  const cells: Notebook['cells'] = isAllScript ? [] : [setupCell(standInsSource())];
  let count = 0;
  for (const entry of entries) {
    if (typeof entry === 'string') {
      if (entry) cells.push({ cell_type: 'markdown', metadata: {}, source: entry });
    } else if ('cell' in entry) {
      const { cell, isCalled } = entry;
      const { source, tags } = isAllScript ? { source: cell.code, tags: [] } : runnableFormOf(cell);
      const isSkipped = !isAllScript && (isCalled || !canRunAgain(cell));
      cells.push({
        cell_type: 'code',
        metadata: { tags: isSkipped ? ['skip-execution'] : tags },
        source,
        execution_count: cell.result ? ++count : null,
        outputs: cell.result ? outputsOf(cell.result, count, await picturesOf(entry)) : [],
      });
    } else if (!isAllScript) {
      const sources = await preparationsOf(entry.reader, entry.part.origin.runId, entry.needs);
      cells.push(...sources.map(setupCell));
    }
  }

  const metadata = { kernelspec, language_info: { name: kernelspec.language } };
  return withIds({ nbformat: 4, nbformat_minor: 5, metadata, cells });
}

/** A later turn may have begun from the middle of this one. */
function eventsUpTo(events: RunEvent[], runId: string, step = Infinity): RunEvent[] {
  const end = events.findIndex(
    (event) => event.runId === runId && 'step' in event && event.step > step,
  );
  return end < 0 ? events : events.slice(0, end);
}

function setupCell(source: string): CodeCell {
  const metadata = { jupyter: { source_hidden: true } };
  return { cell_type: 'code', metadata, source, execution_count: null, outputs: [] };
}

function entriesOf(place: Place): Entry[] {
  const { part, isCalled } = place;
  // An agent's own cells stay together, and the runs that it began follow its answer.
  const isWorkflow = part.phases.size > 0;
  const later = isWorkflow ? [] : part.items.filter((item) => item.kind === 'part');
  const hasHandedOff = part.items.some((item) => item.kind === 'note' && item.type === 'handoff');

  const own = part.items.flatMap((item) => {
    if (item.kind === 'part') return isWorkflow ? entriesOf({ ...place, part: item }) : [];
    if (item.kind === 'note') return describeNote(item);
    const cells = item.cells.flatMap((cell) => [
      { ...place, cell },
      describeCalls([...cell.calls.values()]),
    ]);
    return [proseOf(item.reply ? item.text : ''), ...cells];
  });
  const nested = later.flatMap((each) => {
    const tookOver = hasHandedOff && each === later.at(-1);
    return entriesOf({ ...place, part: each, isCalled: isCalled || !tookOver });
  });
  const needs = isCalled ? [] : [{ ...place, needs: [...part.cells.values()].filter(canRunAgain) }];
  return [describeStart(part), ...needs, ...own, describeEnding(part), ...nested];
}

function describeStart({ start }: PartState): string {
  if (!start) return '';
  const task = asText(start.task);
  if ('workflow' in start) return `# Workflow\n\n${task}`;
  if (start.parentId === undefined) return `# Task\n\n${task}`;
  return `# Task for ${asText(start.agent ?? 'another agent')}\n\n${task}`;
}

function describeNote(note: NoteState): string {
  switch (note.type) {
    case 'handoff':
      return asText(`Handed off to ${note.to}. ${note.message}`);
    case 'phase-start':
      return `# Phase ${asText(note.phase)}`;
    case 'phase-retry':
    case 'summary':
      return '';
    case 'phase-end':
      return note.error ? asText(`${note.phase} failed: ${note.error}`) : '';
    case 'channel':
      return note.message ? asText(`${note.message.from}: ${note.message.text}`) : '';
  }
}

function describeEnding({ ending, result }: PartState): string {
  if (ending?.status === 'completed') {
    const lines = Object.entries(ending.results).map(
      ([phase, value]) => `- ${asText(`${phase}: ${toLiteral(value)}`)}`,
    );
    return `# Results\n\n${lines.join('\n')}`;
  }
  if (!result) return '';
  const { status, answer } = result;
  if (status !== 'answered') return `## No answer: ${status}`;
  return `## Answer\n\n${asText(typeof answer === 'string' ? answer : toLiteral(answer))}`;
}

function proseOf(reply: string): string {
  const texts = splitReply(reply, 'python').map(({ type, text }) => (type === 'prose' ? text : ''));
  return asText(texts.join('').trim());
}

/** Of a display, only its text or its picture, since a page may hold a script. */
function outputsOf(result: CellResult, count: number, pictures: Map<string, JupyterOutput>) {
  const { stdout, stderr, displays = [], value, error } = result;
  const outputs: JupyterOutput[] = [];
  const print = (name: 'stdout' | 'stderr', text: string) =>
    text && outputs.push({ output_type: 'stream', name, text });

  let printed = 0;
  for (const { file, start, end } of displays) {
    print('stdout', stdout.slice(printed, start));
    printed = end;
    const picture = pictures.get(file ?? '');
    const data = { 'text/plain': stdout.slice(start, end).trimEnd() || file };
    if (picture) outputs.push(picture);
    else if (data['text/plain']) outputs.push({ output_type: 'display_data', metadata: {}, data });
  }
  print('stdout', stdout.slice(printed));
  print('stderr', stderr);

  if (value !== undefined) {
    const data = { 'text/plain': value };
    outputs.push({ output_type: 'execute_result', execution_count: count, metadata: {}, data });
  }
  if (error) outputs.push(errorOutput(error));
  return [...outputs, ...[...pictures.values()].filter((picture) => !outputs.includes(picture))];
}

/** Those that a cell wrote, by name. Only kinds that cannot hold a script. */
async function picturesOf({ reader, part, cell }: Place & { cell: CellState }) {
  const pictures = new Map<string, JupyterOutput>();
  for (const { name, data } of await filesIn(reader, part.origin.runId, cell.number)) {
    const mediaType = mediaTypeOf(name);
    if (mediaType !== 'image/png' && mediaType !== 'image/jpeg') continue;
    const bundle = { [mediaType]: Buffer.from(data).toString('base64'), 'text/plain': name };
    pictures.set(name, { output_type: 'display_data', metadata: {}, data: bundle });
  }
  return pictures;
}

function describeCalls(calls: CallState[]): string {
  const short = (value: unknown) => truncate(toLiteral(value), MAX_VALUE_CHARS);
  const lines = calls
    .slice(0, MAX_CALLS_SHOWN)
    .map(({ tool, input, decision, hasStarted, result }) => {
      const unfinished = hasStarted
        ? 'not finished'
        : decision?.approved === false
          ? 'denied'
          : 'not made';
      const outcome =
        result && ('error' in result ? `failed: ${short(result.error)}` : short(result.output));
      return `- ${asText(`${tool}(${short(input)}) → ${outcome ?? unfinished}`)}`;
    });
  if (calls.length > MAX_CALLS_SHOWN) lines.push(`- and ${calls.length - MAX_CALLS_SHOWN} more`);
  return lines.length > 0 ? `Tool calls:\n\n${lines.join('\n')}` : '';
}

/** Markdown that shows as it was written, and loads no picture, link or HTML. */
function asText(text: string): string {
  return text
    .replace(/[\\`*_[\]#|$~]/g, '\\$&')
    .replaceAll('&', '&amp;')
    .replaceAll('<', '&lt;');
}
