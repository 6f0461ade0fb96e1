import { Graph, layout } from '@dagrejs/dagre';
import { useMemo } from 'preact/hooks';
import { truncate } from '../core/text.js';
import type { PhaseNode } from '../server/reports.js';
import { toneOf } from './parts.js';

interface GraphProps {
  phases: PhaseNode[];
  /** By path. Without it, only the shape is shown. */
  stateOf?(path: string): { status: string; progress?: string };
  prefix?: string;
}

const [WIDTH, HEIGHT] = [148, 52];
const MAX_NAME_CHARS = 17;
// Past this, laying out takes seconds, and nobody could read the edges.
const MAX_LAID_OUT = 150;

/** A workflow's phases and what follows what. A nested workflow is drawn below. */
export function GraphView({ phases, stateOf, prefix = '' }: GraphProps) {
  const { boxes, edges, width, height } = useMemo(() => layOut(phases), [JSON.stringify(phases)]);
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: what scrolls must take the focus */}
      <section class="card graph" tabIndex={0} aria-label={`Phases ${prefix}`.trim()}>
        <svg width={width} height={height} role="none">
          {edges.map(({ line, isDashed }) => (
            <path key={line} d={line} class={isDashed ? 'edge dashed' : 'edge'} />
          ))}
          {boxes.map(({ phase, x, y }) => {
            const { status, progress } = stateOf?.(prefix + phase.name) ?? {};
            const kind = `phase ${toneOf(status ?? '')}`;
            return (
              <g key={phase.name} class={kind} transform={`translate(${x} ${y})`}>
                <title>{phase.name}</title>
                <rect x={-WIDTH / 2} y={-HEIGHT / 2} width={WIDTH} height={HEIGHT} rx={8} />
                <text y={-3}>{truncate(phase.name, MAX_NAME_CHARS)}</text>
                <text y={15} class="state">
                  {progress ?? status ?? kindOf(phase)}
                </text>
              </g>
            );
          })}
        </svg>
      </section>
      {phases.map(
        ({ name, phases: inner }) =>
          inner && (
            <div key={name} class="nested">
              <b>{prefix + name}</b>
              <GraphView phases={inner} stateOf={stateOf} prefix={`${prefix}${name}/`} />
            </div>
          ),
      )}
    </>
  );
}

function kindOf({ phases, isFanOut, hasWhen }: PhaseNode): string {
  if (phases) return 'workflow';
  return isFanOut ? 'for each item' : hasWhen ? 'conditional' : 'phase';
}

function layOut(phases: PhaseNode[]) {
  if (phases.length > MAX_LAID_OUT) return inGrid(phases);
  const spacing = { nodesep: 14, ranksep: 40, marginx: 16, marginy: 16 };
  const graph = new Graph().setGraph({ rankdir: 'LR', ...spacing });
  const indices = new Map(phases.map(({ name }, index) => [name, String(index)]));
  for (const [index, { after, hasWhen }] of phases.entries()) {
    graph.setNode(String(index), { width: WIDTH, height: HEIGHT });
    for (const from of after) graph.setEdge(String(indices.get(from)), String(index), { hasWhen });
  }
  layout(graph);

  const boxes = phases.map((phase, index) => ({ ...graph.node(String(index)), phase }));
  const edges = graph.edges().map((edge) => {
    const { points, hasWhen } = graph.edge(edge);
    const [from, to] = [graph.node(edge.v), graph.node(edge.w)];
    const stops = [
      { x: from.x + WIDTH / 2, y: from.y },
      ...points.slice(2, -2),
      { x: to.x - WIDTH / 2, y: to.y },
    ];
    return { line: curveThrough(stops), isDashed: Boolean(hasWhen) };
  });
  return { boxes, edges, width: graph.graph().width, height: graph.graph().height };
}

function inGrid(phases: PhaseNode[]) {
  const [columns, across, down] = [4, WIDTH + 16, HEIGHT + 16];
  const boxes = phases.map((phase, index) => ({
    phase,
    x: across * ((index % columns) + 0.5),
    y: down * (Math.floor(index / columns) + 0.5),
  }));
  const rows = Math.ceil(phases.length / columns);
  return { boxes, edges: [], width: across * columns, height: down * rows };
}

/** A path that is level at each stop, and ends in an arrowhead. */
function curveThrough(stops: { x: number; y: number }[]): string {
  const pieces = stops.map(({ x, y }, index) => {
    const from = stops[index - 1];
    if (!from) return `M${x} ${y}`;
    return `C${(from.x + x) / 2} ${from.y} ${(from.x + x) / 2} ${y} ${x} ${y}`;
  });
  return `${pieces.join('')}m-5 -4l5 4l-5 4`;
}
