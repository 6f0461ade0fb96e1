import type { AgentEvent, RunEvent } from '../../runs/events.js';
import { toLiteral } from '../../tools/python-syntax.js';
import { asText } from './notebook.js';

/** Gives a notebook's Markdown for each of a workflow's own events in turn. */
export function workflowProse(): (event: Exclude<RunEvent, AgentEvent>) => string {
  const said = new Set<string>();
  return (event) => {
    const prose = proseOf(event);
    if (event.type !== 'phase-start' && event.type !== 'run-end') return prose;
    // A resumed run begins a phase again, and may end again.
    const isNew = !said.has(prose);
    said.add(prose);
    return isNew ? prose : '';
  };
}

function proseOf(event: Exclude<RunEvent, AgentEvent>): string {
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
