import type { Graph } from './graph.js';

/**
 * A graph as a Mermaid flowchart. An edge to a phase with a `when` is dotted, and a fan-out has
 * double sides.
 */
export function toMermaid(graph: Graph): string {
  return ['flowchart TD', ...linesOf(graph, 'p')].join('\n');
}

// A phase's name has no character that could end its quotes.
function linesOf({ nodes }: Graph, prefix: string): string[] {
  const lines = nodes.flatMap(({ name, after, hasWhen, isFanOut, graph }, index) => {
    const id = `${prefix}${index}`;
    const edges = after.map((from) => `${prefix}${from} ${hasWhen ? '-.->' : '-->'} ${id}`);
    if (graph) return [`subgraph ${id} ["${name}"]`, ...linesOf(graph, `${id}_`), 'end', ...edges];
    return [isFanOut ? `${id}[["${name}"]]` : `${id}["${name}"]`, ...edges];
  });
  return lines.map((line) => `  ${line}`);
}
