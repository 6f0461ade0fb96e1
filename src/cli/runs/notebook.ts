import { splitReply } from '../../code/split-reply.js';
import { truncate } from '../../core/text.js';
import { isScript } from '../../kernel/backend.js';
import type { CellResult } from '../../kernel/cell-result.js';
import { mediaTypeOf } from '../../kernel/files.js';
import {
  type CallState,
  type CellState,
  type NoteState,
  type PartState,
  RunState,
} from '../../runs/run-state.js';
import { filesIn, type RunReader } from '../../runs/storage.js';
import { toLiteral } from '../../tools/syntax.js';

const KERNELS = {
  python: { name: 'python3', display_name: 'Python 3', language: 'python' },
  typescript: { name: 'deno', display_name: 'Deno', language: 'typescript' },
};
const MAX_CALLS_SHOWN = 50;
const MAX_VALUE_CHARS = 300;

/** What a notebook holds, in order: Markdown, or a cell that a run had. */
type Entry = string | { runId: string; cell: CellState };

/** A run and those nested in it as a Jupyter notebook, in nbformat 4.5. */
export async function toNotebook(reader: RunReader, runId: string): Promise<object> {
  const run = new RunState(await reader.events()).of(runId);
  const entries = run ? entriesOf(run).filter((entry) => entry !== '') : [];
  const code = entries.filter((entry) => typeof entry === 'object');
  const isAllScript = code.length > 0 && code.every(({ cell }) => isScript(cell.language));
  const kernelspec = isAllScript ? KERNELS.typescript : KERNELS.python;

  let count = 0;
  const pictures = await Promise.all(
    code.map(({ runId, cell }) => picturesOf(reader, runId, cell.number)),
  );
  const cells = entries.map((entry) => {
    if (typeof entry === 'string') return { cell_type: 'markdown', source: entry };

    const { language, code: source, result } = entry.cell;
    const magic = isAllScript || language === 'python' ? '' : `%%${language}\n`;
    const outputs = result
      ? [...outputsOf(result, ++count), ...(pictures[code.indexOf(entry)] ?? [])]
      : [];
    return {
      cell_type: 'code',
      source: magic + source,
      execution_count: result ? count : null,
      outputs,
    };
  });

  return {
    nbformat: 4,
    nbformat_minor: 5,
    metadata: { kernelspec, language_info: { name: kernelspec.language } },
    cells: cells.map((cell, index) => ({ id: `cell-${index + 1}`, metadata: {}, ...cell })),
  };
}

function entriesOf(part: PartState): Entry[] {
  const { runId } = part.origin;
  // An agent's own cells stay together, and the runs that it began follow its answer.
  const isWorkflow = part.phases.size > 0;
  const later = isWorkflow ? [] : part.items.filter((item) => item.kind === 'part');

  const own = part.items.flatMap((item) => {
    if (item.kind === 'part') return isWorkflow ? entriesOf(item) : [];
    if (item.kind === 'note') return describeNote(item);
    const cells = item.cells.flatMap((cell) => [
      { runId, cell },
      describeCalls([...cell.calls.values()]),
    ]);
    return [proseOf(item.reply ? item.text : ''), ...cells];
  });
  return [describeStart(part), ...own, describeEnding(part), ...later.flatMap(entriesOf)];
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

function outputsOf({ stdout, stderr, value, error }: CellResult, count: number): object[] {
  const streams = Object.entries({ stdout, stderr }).filter(([, text]) => text);
  return [
    ...streams.map(([name, text]) => ({ output_type: 'stream', name, text })),
    value !== undefined && {
      output_type: 'execute_result',
      execution_count: count,
      metadata: {},
      data: { 'text/plain': value },
    },
    error && {
      output_type: 'error',
      ename: error.name,
      evalue: error.message,
      traceback: error.traceback.trimEnd().split('\n'),
    },
  ].filter((output) => typeof output === 'object');
}

/** Only kinds that cannot hold a script. */
async function picturesOf(reader: RunReader, runId: string, cell: number): Promise<object[]> {
  return (await filesIn(reader, runId, cell)).flatMap(({ name, data }) => {
    const mediaType = mediaTypeOf(name);
    if (mediaType !== 'image/png' && mediaType !== 'image/jpeg') return [];
    const bundle = { [mediaType]: Buffer.from(data).toString('base64'), 'text/plain': name };
    return [{ output_type: 'display_data', metadata: {}, data: bundle }];
  });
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
