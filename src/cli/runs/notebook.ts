import { splitReply } from '../../code/split-reply.js';
import { truncate } from '../../core/text.js';
import { isScript } from '../../kernel/backend.js';
import type { CellResult } from '../../kernel/cell-result.js';
import { mediaTypeOf } from '../../kernel/files.js';
import { type AgentEvent, isAgentEvent, type RunEvent } from '../../runs/events.js';
import { type CallState, type CellState, RunState } from '../../runs/run-state.js';
import { filesIn, type RunReader } from '../../runs/storage.js';
import { toLiteral } from '../../tools/python-syntax.js';

const KERNELS = {
  python: { name: 'python3', display_name: 'Python 3', language: 'python' },
  typescript: { name: 'deno', display_name: 'Deno', language: 'typescript' },
};
const MAX_CALLS_SHOWN = 50;
const MAX_VALUE_CHARS = 300;

/**
 * A run and those nested in it as a Jupyter notebook, in nbformat 4.5.
 */
export function toNotebook(reader: RunReader): object {
  const events = reader.events();
  const describeOther = workflowProse();
  const state = new RunState(events);
  const starts = events.filter((event) => event.type === 'cell-start');
  const isAllScript = starts.length > 0 && starts.every(({ language }) => isScript(language));
  const kernelspec = isAllScript ? KERNELS.typescript : KERNELS.python;

  let count = 0;
  const codeCell = (runId: string, { number, language, code, result }: CellState) => {
    const magic = isAllScript || language === 'python' ? '' : `%%${language}\n`;
    const pictures = picturesOf(reader, runId, number);
    const outputs = result ? [...outputsOf(result, ++count), ...pictures] : [];
    return {
      cell_type: 'code',
      source: magic + code,
      execution_count: result ? count : null,
      outputs,
    };
  };

  // Each run's cells stay together, though nested ones may have run side by side.
  const byRun = new Map<string, object[]>();
  const shown = new Set<CellState>();
  for (const event of events) {
    if (!isAgentEvent(event)) {
      // A workflow's own events go between the runs of its agents.
      byRun.set(`${event.runId} ${event.seq}`, markdown(describeOther(event)));
      continue;
    }
    const cells = byRun.get(event.runId) ?? [];
    byRun.set(event.runId, cells);
    const cell = event.type === 'cell-start' && state.of(event.runId)?.cells.get(event.cell);
    if (cell && !shown.has(cell)) {
      shown.add(cell);
      cells.push(codeCell(event.runId, cell), ...markdown(describeCalls([...cell.calls.values()])));
    }
    cells.push(...markdown(proseOf(event)));
  }

  return {
    nbformat: 4,
    nbformat_minor: 5,
    metadata: { kernelspec, language_info: { name: kernelspec.language } },
    cells: [...byRun.values()]
      .flat()
      .map((cell, index) => ({ id: `cell-${index + 1}`, metadata: {}, ...cell })),
  };
}

function proseOf(event: AgentEvent): string {
  if (event.type === 'run-start' && !event.resumed) {
    const heading =
      event.parentId === undefined
        ? '# Task'
        : `# Task for ${asText(event.agent ?? 'another agent')}`;
    return `${heading}\n\n${asText(event.task)}`;
  }
  if (event.type === 'reply') {
    const parts = splitReply(event.text, 'python').filter((part) => part.type === 'prose');
    return asText(
      parts
        .map(({ text }) => text)
        .join('')
        .trim(),
    );
  }
  if (event.type === 'handoff') return asText(`Handed off to ${event.to}. ${event.message}`);
  if (event.type !== 'run-end' || event.result.status === 'paused') return '';
  const { status, answer } = event.result;
  if (status !== 'answered') return `## No answer: ${status}`;
  return `## Answer\n\n${asText(typeof answer === 'string' ? answer : toLiteral(answer))}`;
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
function picturesOf(reader: RunReader, runId: string, cell: number): object[] {
  return filesIn(reader, runId, cell).flatMap(({ name, data }) => {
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

function markdown(source: string): object[] {
  return source ? [{ cell_type: 'markdown', source }] : [];
}

/** Markdown that shows as it was written, and loads no picture, link or HTML. */
function asText(text: string): string {
  return text
    .replace(/[\\`*_[\]#|$~]/g, '\\$&')
    .replaceAll('&', '&amp;')
    .replaceAll('<', '&lt;');
}

/** Gives a notebook's Markdown for each of a workflow's own events in turn. */
function workflowProse(): (event: Exclude<RunEvent, AgentEvent>) => string {
  const said = new Set<string>();
  return (event) => {
    const prose = workflowProseOf(event);
    if (event.type !== 'phase-start' && event.type !== 'run-end') return prose;
    // A resumed run begins a phase again, and may end again.
    const isNew = !said.has(prose);
    said.add(prose);
    return isNew ? prose : '';
  };
}

function workflowProseOf(event: Exclude<RunEvent, AgentEvent>): string {
  switch (event.type) {
    case 'run-start':
      return event.resumed ? '' : `# Workflow\n\n${asText(event.task)}`;
    case 'phase-start':
      return `# Phase ${asText(event.phase)}`;
    case 'phase-end':
      return event.error ? asText(`${event.phase} failed: ${event.error}`) : '';
    case 'channel':
      return event.message ? asText(`${event.message.from}: ${event.message.text}`) : '';
    case 'run-end': {
      if (event.result.status !== 'completed') return '';
      const lines = Object.entries(event.result.results).map(
        ([phase, value]) => `- ${asText(`${phase}: ${toLiteral(value)}`)}`,
      );
      return `# Results\n\n${lines.join('\n')}`;
    }
    default:
      return '';
  }
}
