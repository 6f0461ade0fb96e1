import { truncate } from '../../core/text.js';
import { isResumable } from '../../runs/resumable.js';
import type { RunHeading, RunReport } from '../../server/reports.js';
import { path, send } from '../client.js';
import { formatCount, formatTime, formatValue } from '../format.js';
import { useAction, useGet } from '../hooks.js';
import { Badge } from '../parts/badge.js';
import { Block } from '../parts/code.js';
import { Heading } from '../parts/heading.js';
import { Problem } from '../parts/states.js';
import { GraphView } from '../workflows/graph-view.js';
import { Approval } from './approval.js';
import { Composer } from './composer.js';
import { Files } from './files.js';
import { ThreadView } from './thread-view.js';
import { useFollowing } from './use-following.js';
import { isUnderWay, useRun } from './use-run.js';

const MAX_TITLE_CHARS = 160;

const WHY_NO_ANSWER: Record<string, string> = {
  queued: 'It waits for its turn.',
  interrupted: 'It was stopped. Resuming repeats no finished step.',
  'step-limit': 'There was no answer within the step limit.',
  budget: 'There was no answer within the budget.',
};

/** One run, live or past. */
export function RunPage({ runId }: { runId: string }) {
  const { report, transcript, error } = useRun(runId);
  const isLive = report !== undefined && isUnderWay(report);
  useFollowing(isLive);
  if (!report) {
    return error ? (
      <>
        <Heading>Run</Heading>
        <Problem error={error} />
      </>
    ) : (
      <p class="quiet">Loading…</p>
    );
  }

  const { task, workflow, status, conversation, usage, graph, approvals = [] } = report;
  const { model, backend } = transcript.root;
  const tokens = usage?.totalTokens;
  const facts = [
    formatTime(report.startedAt),
    model,
    backend,
    !isLive && tokens && formatCount(tokens, 'token'),
  ];
  const unfinished = isLive ? 'running' : status === 'paused' ? 'waiting' : 'stopped';
  const stateOf = (phase: string) => {
    const state = transcript.phases.get(phase) ?? { status: report.phases?.[phase] ?? 'pending' };
    return state.status === 'working' && !isLive ? { status: unfinished } : state;
  };
  const undecided = approvals
    .flatMap(({ id }) => transcript.calls.get(id) ?? [])
    .filter(({ decision }) => !decision);
  return (
    <>
      {conversation && <Earlier conversation={conversation} runId={runId} />}
      <Heading>{workflow ?? truncate(task, MAX_TITLE_CHARS)}</Heading>
      <div class="row facts">
        <span role="status">
          <Badge status={status} />
        </span>
        <span class="quiet grow">{facts.filter(Boolean).join(' · ')}</span>
        <Controls report={report} />
      </div>
      {(workflow || task.length > MAX_TITLE_CHARS) && (
        <details>
          <summary>{workflow ? 'Input' : 'The whole task'}</summary>
          <Block>{task.slice(workflow ? workflow.length + 1 : 0)}</Block>
        </details>
      )}
      {graph && <GraphView phases={graph} stateOf={stateOf} />}
      <ThreadView thread={transcript.root} whole={{ runId, unfinished, answer: report.answer }} />
      {undecided.map((call) => (
        <Approval key={call.id} runId={runId} call={call} />
      ))}
      <Outcome report={report} />
      <Problem error={error} />
      {conversation && !isLive && status !== 'paused' && <Composer conversation={conversation} />}
    </>
  );
}

function Earlier({ conversation, runId }: { conversation: string; runId: string }) {
  const { data } = useGet<{ runs: RunHeading[] }>(
    path`runs?conversation=${conversation}&before=${runId}&limit=1`,
  );
  const [last] = data?.runs ?? [];
  return last ? (
    <a class="back" href={path`#/runs/${last.runId}`}>
      ← {truncate(last.task, 80)}
    </a>
  ) : null;
}

function Controls({ report }: { report: RunReport }) {
  const { act, isBusy, error } = useAction();
  const { runId, approvals = [] } = report;
  const mayResume = isResumable(report) && approvals.length === 0;
  const button = (label: string, work: () => Promise<unknown>) => (
    <button type="button" aria-disabled={isBusy} onClick={() => act(work)}>
      {label}
    </button>
  );
  async function remove(): Promise<void> {
    if (!confirm('Delete this run and its files?')) return;
    await send(path`runs/${runId}`, {}, 'DELETE');
    location.hash = '/runs';
  }
  return (
    <>
      {mayResume && button('Resume', () => send(path`runs/${runId}/resume`))}
      {isUnderWay(report)
        ? button('Stop', () => send(path`runs/${runId}/cancel`))
        : button('Delete', remove)}
      <Problem error={error} />
    </>
  );
}

function Outcome({
  report: { runId, status, answer, results, files = [], error },
}: {
  report: RunReport;
}) {
  if (error) {
    return (
      <Problem error={error.phase ? `${error.phase} failed: ${error.message}` : error.message} />
    );
  }
  if (status === 'running') return <p class="quiet">Working…</p>;
  if (status !== 'answered' && status !== 'completed') {
    return (
      <>
        <p class="quiet">{WHY_NO_ANSWER[status]}</p>
        {status !== 'paused' && <Files files={files} place={{ runId }} />}
      </>
    );
  }
  return (
    <section class="panel good">
      <h2>{results ? 'Results' : 'Answer'}</h2>
      {typeof answer === 'string' ? (
        <p class="prose">{answer}</p>
      ) : (
        <Block>{formatValue(results ?? answer)}</Block>
      )}
      <Files files={files} place={{ runId }} />
    </section>
  );
}
