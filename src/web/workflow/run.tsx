/** A workflow's run: the calls that wait, its graph, and each phase's result as that ends. */
import type { PhaseState } from '../../runs/run-state.js';
import type { PhaseNode, RunHeading, RunReport } from '../../server/reports.js';
import { path, useGet } from '../client.js';
import { formatCount, formatDuration, formatTime } from '../format.js';
import { Await, Badge, Block, Fold, Problem } from '../parts.js';
import { Files, isPicture, ShownFile } from '../results/files.js';
import { Value } from '../results/value.js';
import { Approvals } from '../thread/approval.js';
import { isUnderWay, useLiveRun } from '../thread/live-run.js';
import { formatCause, Standing } from '../thread/standing.js';
import { Work } from '../thread/work.js';
import { GraphView } from './graph.js';

// In a larger workflow, a result is fetched when it is opened.
const MAX_OPEN_RESULTS = 30;
const MAX_PICTURES = 12;

/** Live or past. */
export function WorkflowRun({ run }: { run: RunHeading }) {
  const { runId, task, workflow = '' } = run;
  const { state, error, isLoaded } = useLiveRun(run);
  const report = useGet<RunReport>(path`runs/${runId}`, { asOf: '' });
  const own = state.of(runId);

  const unfinished = isUnderWay(run) ? 'working' : run.status === 'paused' ? 'waiting' : 'stopped';
  const stateOf = (path: string) => {
    const { status = 'pending', progress } = own?.phases.get(path) ?? {};
    if (status !== 'working') return { status };
    const isCounting = progress && isUnderWay(run);
    return {
      status: unfinished,
      progress: isCounting ? `${progress.done} of ${progress.total}` : undefined,
    };
  };
  const tokens = own?.usage.totalTokens;
  const facts = [workflow, formatTime(run.startedAt), tokens && formatCount(tokens, 'token')];
  const asked = [...state.calls.values()].filter(({ needsApproval }) => needsApproval);
  const files = state.parts.flatMap(({ result, origin }) =>
    (result?.files ?? []).map(({ name, size }) => ({ name, size, runId, part: origin.runId })),
  );
  const hasWork = own?.items.some(
    (item) =>
      item.kind === 'part' ||
      (item.kind === 'note' && ['channel', 'phase-retry'].includes(item.type)),
  );

  return (
    <div class="page">
      <p class="quiet">{facts.filter(Boolean).join(' · ')}</p>
      <Fold summary="Input">
        {() => <Block kind="card">{task.slice(workflow.length + 1)}</Block>}
      </Fold>
      <Await on={report}>
        {({ graph = [] }) => {
          const paths = pathsOf(graph);
          return (
            <>
              <Approvals calls={asked} run={run} state={state} />
              {isLoaded && <Standing run={run} state={state} mayResume />}
              <Problem error={!isUnderWay(run) && error} />
              <GraphView phases={graph} stateOf={stateOf} />
              <ol class="phases">
                {paths.map((name) => (
                  <Phase
                    key={name}
                    {...{ runId, name, ...stateOf(name) }}
                    phase={own?.phases.get(name)}
                    isOpen={paths.length <= MAX_OPEN_RESULTS}
                  />
                ))}
              </ol>
            </>
          );
        }}
      </Await>
      {files
        .filter(({ name }) => isPicture(name))
        .slice(0, MAX_PICTURES)
        .map((file) => (
          <ShownFile key={file.part + file.name} file={file} />
        ))}
      <Files files={files} />
      {own && hasWork && (
        <Fold summary="What its agents did, and any retries">
          {() => <Work scope={{ run, part: own }} />}
        </Fold>
      )}
    </div>
  );
}

/** A nested workflow stands as its own phases. */
function pathsOf(phases: PhaseNode[], prefix = ''): string[] {
  return phases.flatMap(({ name, phases: inner }) =>
    inner ? pathsOf(inner, `${prefix}${name}/`) : [prefix + name],
  );
}

interface PhaseProps {
  runId: string;
  name: string;
  status: string;
  progress?: string | undefined;
  phase: PhaseState | undefined;
  isOpen: boolean;
}

function Phase({ runId, name, status, progress, phase, isOpen }: PhaseProps) {
  const { startedAt, endedAt, error } = phase ?? {};
  const line = (
    <>
      <b class="line grow">{name}</b>
      <span class="quiet">
        {startedAt && endedAt ? formatDuration(endedAt - startedAt) : progress}
      </span>
      <Badge status={status} />
    </>
  );
  return (
    <li>
      {status === 'completed' ? (
        <Fold summary={line} isOpen={isOpen}>
          {() => <Result from={path`runs/${runId}/phases/${name}`} />}
        </Fold>
      ) : (
        <div class="unopened">{line}</div>
      )}
      {error && <p class="prose bad cause">{formatCause(error)}</p>}
    </li>
  );
}

function Result({ from }: { from: string }) {
  const loaded = useGet<{ result: unknown }>(from, { asOf: '' });
  return (
    <div class="result">
      <Await on={loaded}>{({ result }) => <Value value={result} />}</Await>
    </div>
  );
}
