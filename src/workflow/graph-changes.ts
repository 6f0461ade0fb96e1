/** Whether a run can go on under a workflow that has been edited. */

import { createHash } from 'node:crypto';
import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import type { Graph } from './graph.js';

/**
 * What a run depends on: each phase's path, kind and what it follows. Its code and limits may
 * change.
 */
function outlineOf({ nodes }: Graph, prefix = ''): Record<string, string> {
  const outline: Record<string, string> = {};
  for (const { name, after, isFanOut, graph } of nodes) {
    const follows = after
      .map((index) => nodes[index]?.name)
      .sort()
      .join(', ');
    outline[prefix + name] =
      `${graph ? 'a workflow' : isFanOut ? 'a fan-out' : 'a phase'} after ${follows || 'nothing'}`;
    if (graph) Object.assign(outline, outlineOf(graph, `${prefix}${name}/`));
  }
  return outline;
}

/** The same for two graphs with one outline. */
export function fingerprintOf(graph: Graph): string {
  const lines = Object.entries(outlineOf(graph)).map((entry) => entry.join(': '));
  return createHash('sha256')
    .update(JSON.stringify([graph.name, lines.sort()]))
    .digest('hex')
    .slice(0, 16);
}

/** Throws unless a run of `before` can go on as `now`. */
export function checkSameGraph(before: Graph, now: Graph): void {
  const [was, is] = [outlineOf(before), outlineOf(now)];
  const changes = [...new Set([...Object.keys(was), ...Object.keys(is)])].flatMap((phase) => {
    if (was[phase] === is[phase]) return [];
    return was[phase] && is[phase]
      ? `"${phase}" was ${was[phase]}, and is ${is[phase]}`
      : `"${phase}" was ${is[phase] ? 'added' : 'removed'}`;
  });
  if (before.name !== now.name) {
    changes.unshift(`it was "${before.name}", and this is "${now.name}"`);
  }
  if (changes.length === 0) return;
  const message = `The workflow has changed since this run began: ${changes.slice(0, 5).join('; ')}. Undo that, or start a new run.`;
  throw new CodewrightError('workflow-changed', message);
}

/** Checks a {@link Graph} that a store or a Temporal server has kept. */
export const graphSchema: z.ZodType<Graph> = z.object({
  name: z.string(),
  concurrency: z.int(),
  nodes: z.array(
    z.object({
      name: z.string(),
      after: z.array(z.int()),
      uses: z.array(z.string()),
      hasWhen: z.boolean(),
      isFanOut: z.boolean(),
      retries: z.int(),
      concurrency: z.int().optional(),
      graph: z.lazy(() => graphSchema).optional(),
    }),
  ),
});
