import { Graph, layout } from '@dagrejs/dagre';
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { truncate } from '../../core/text.js';
import type { PhaseNode } from '../../server/reports.js';
import { toneOf } from '../parts.js';

interface GraphProps {
  phases: PhaseNode[];
  /** By path. Without it, only the shape is shown. */
  stateOf?(path: string): { status: string; progress?: string | undefined };
  prefix?: string;
}

type Point = { x: number; y: number };

const [WIDTH, HEIGHT, GAP] = [140, 50, 14];
const MAX_NAME_CHARS = 16;
// Past this, laying out takes seconds, and nobody could read the edges.
const MAX_LAID_OUT = 150;
/** How far a drawing may shrink, and still be read. */
const MIN_SCALE = 0.65;

/** A workflow's phases and what follows what, within the frame's width. A nested workflow is drawn below. */
export function GraphView({ phases, stateOf, prefix = '' }: GraphProps) {
  const frame = useRef<HTMLDivElement>(null);
  const [room, setRoom] = useState(0);
  useLayoutEffect(() => {
    const measure = () => setRoom(frame.current?.clientWidth ?? 0);
    measure();
    addEventListener('resize', measure);
    return () => removeEventListener('resize', measure);
  }, []);

  const drawings = useMemo(
    () => (phases.length > MAX_LAID_OUT ? [] : [layOut(phases, 'LR'), layOut(phases, 'TB')]),
    [phases],
  );
  const fitting = (scale: number) => drawings.find((drawing) => drawing.width * scale <= room);
  const { boxes, edges, width, height } =
    fitting(0.85) ?? fitting(MIN_SCALE) ?? inGrid(phases, room);

  return (
    <>
      <div class="card graph" ref={frame}>
        <svg width={width} viewBox={`0 0 ${width} ${height}`} role="none">
          {edges.map(({ line, isDashed }) => (
            <path key={line} d={line} class={isDashed ? 'edge dashed' : 'edge'} />
          ))}
          {boxes.map(({ phase, x, y }) => {
            const { status, progress } = stateOf?.(prefix + phase.name) ?? {};
            const follows = phase.after.length > 0 ? `, after ${phase.after.join(', ')}` : '';
            return (
              <g
                key={phase.name}
                class={`phase ${toneOf(status ?? '')}`}
                transform={`translate(${x} ${y})`}
              >
                <title>{phase.name + follows}</title>
                <rect x={-WIDTH / 2} y={-HEIGHT / 2} width={WIDTH} height={HEIGHT} rx={8} />
                <text y={-3}>{truncate(phase.name, MAX_NAME_CHARS)}</text>
                <text y={15} class="state">
                  {progress ?? status ?? kindOf(phase)}
                </text>
              </g>
            );
          })}
        </svg>
      </div>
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

/** From left to right, or from top to bottom. */
function layOut(phases: PhaseNode[], rankdir: 'LR' | 'TB') {
  const spacing = { nodesep: GAP, ranksep: 36, marginx: GAP, marginy: GAP };
  const graph = new Graph().setGraph({ rankdir, ...spacing });
  const indices = new Map(phases.map(({ name }, index) => [name, String(index)]));
  for (const [index, { after, hasWhen }] of phases.entries()) {
    graph.setNode(String(index), { width: WIDTH, height: HEIGHT });
    for (const from of after) graph.setEdge(String(indices.get(from)), String(index), { hasWhen });
  }
  layout(graph);

  const isAcross = rankdir === 'LR';
  const sideOf = ({ x, y }: Point, sign: number) =>
    isAcross ? { x: x + (sign * WIDTH) / 2, y } : { x, y: y + (sign * HEIGHT) / 2 };
  const boxes = phases.map((phase, index) => ({ ...graph.node(String(index)), phase }));
  const edges = graph.edges().map((edge) => {
    const { points, hasWhen } = graph.edge(edge);
    const stops = [
      sideOf(graph.node(edge.v), 1),
      ...points.slice(2, -2),
      sideOf(graph.node(edge.w), -1),
    ];
    return { line: curveThrough(stops, isAcross), isDashed: Boolean(hasWhen) };
  });
  return { boxes, edges, width: graph.graph().width, height: graph.graph().height };
}

/** For phases that are too many side by side: in their order, with no edges. */
function inGrid(phases: PhaseNode[], room: number) {
  const [across, down] = [WIDTH + GAP, HEIGHT + GAP];
  const columns = Math.max(1, Math.floor((room - GAP) / across));
  const boxes = phases.map((phase, index) => ({
    phase,
    x: GAP / 2 + across * ((index % columns) + 0.5),
    y: GAP / 2 + down * (Math.floor(index / columns) + 0.5),
  }));
  const rows = Math.ceil(phases.length / columns);
  return { boxes, edges: [], width: across * columns + GAP, height: down * rows + GAP };
}

/** A path that runs with the flow at each stop, and ends in an arrowhead. */
function curveThrough(stops: Point[], isAcross: boolean): string {
  const pieces = stops.map(({ x, y }, index) => {
    const from = stops[index - 1];
    if (!from) return `M${x} ${y}`;
    const [midX, midY] = [(from.x + x) / 2, (from.y + y) / 2];
    const bends = isAcross ? [midX, from.y, midX, y] : [from.x, midY, x, midY];
    return `C${bends.join(' ')} ${x} ${y}`;
  });
  return pieces.join('') + (isAcross ? 'm-5 -4l5 4l-5 4' : 'm-4 -5l4 5l4 -5');
}
