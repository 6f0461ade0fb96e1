/**
 * A workflow's shape as plain data, and the tasks that walking it gives. Temporal's sandbox loads
 * this.
 */
import type { Json } from '../core/values.js';
import type { PhaseEvent } from '../runs/events.js';

/** A phase, without its functions. */
export interface GraphNode {
  name: string;
  /** The indices of the phases that it follows, which all come before it. */
  after: number[];
  /** Its resources and all that those need. */
  uses: string[];
  hasWhen: boolean;
  isFanOut: boolean;
  retries: number;
  concurrency?: number | undefined;
  /** Set if the phase is a workflow. */
  graph?: Graph | undefined;
}

/** A workflow, without its functions. */
export interface Graph {
  name: string;
  concurrency: number;
  nodes: GraphNode[];
}

/** The encoded results of the phases before one. */
export interface Upstream {
  names(): string[];
  /** Undefined unless that phase is before it, and completed. */
  get(name: string): Json | undefined;
}

/** One call of one of a phase's functions. Its values are encoded. */
export interface Task {
  kind: 'when' | 'over' | 'input' | 'run';
  /** The phase's name, after those of the phases that it is inside. */
  path: string[];
  /** The same for every attempt, and for no other task. */
  key: string;
  attempt: number;
  /** That of the innermost workflow. */
  input: Json;
  item?: { value: Json; index: number };
}

/** A call that waits for a person. */
export interface Approval {
  id: string;
  tool: string;
  input: Json;
}

/**
 * How a task ended. An error that `isFinal` would only come again. One that `wasCutOff` is the
 * engine's, and a resumed run takes the same attempt up.
 */
export type Outcome =
  | { value: Json }
  | { error: string; isFinal?: boolean; wasCutOff?: boolean }
  | { approvals: Approval[] };

/** What an engine does for a walk. Only a stop of the whole run makes one of these reject. */
export interface Effects {
  perform(task: Task, upstream: Upstream): Promise<Outcome>;
  /**
   * Closes resources of the workflow at `scope`, or with no `names` all of them. Gives any error.
   */
  release(scope: string[], names?: string[]): Promise<string | undefined>;
  /** What was remembered under a key, by this walk or an earlier one of the run. */
  recall(key: string): Json | undefined;
  remember(key: string, value: Json): void;
  tell(event: PhaseEvent): void;
  sleep(ms: number): Promise<void>;
  /** Called before each task, for an engine that must let other work have a turn. */
  giveWay?(): Promise<void>;
  /** Asked before a phase begins. False pauses the run. */
  mayBegin?(phase: string): Promise<boolean>;
  /** How many items of a fan-out run at once, unless it says. */
  fanOutWidth: number;
}

/** Every phase's path, in order. */
export function pathsOf({ nodes }: Graph, prefix = ''): string[] {
  return nodes.flatMap(({ name, graph }) => [
    prefix + name,
    ...(graph ? pathsOf(graph, `${prefix}${name}/`) : []),
  ]);
}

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
