import { useEffect, useRef, useState } from 'preact/hooks';
import { printable, truncate } from '../../core/text.js';
import { type CallState, isResumable, type PartState } from '../../runs/run-state.js';
import type { RunHeading, RunReport } from '../../server/reports.js';
import { path, send, useAction, useGet } from '../client.js';
import { formatCount, formatTime, formatValue } from '../format.js';
import { GraphView } from '../graph-view.js';
import { Badge, Block, Heading, Problem } from '../parts.js';
import { Composer } from './composer.js';
import { agentOf, Files, Steps } from './steps.js';
import { isUnderWay, useRun } from './use-run.js';

const MAX_TITLE_CHARS = 160;
const NEAR_END_PX = 120;

const WHY_NO_ANSWER: Record<string, string> = {
  queued: 'It waits for its turn.',
  interrupted: 'It was stopped. Resuming repeats no finished step.',
  'step-limit': 'There was no answer within the step limit.',
  budget: 'There was no answer within the budget.',
};

/** One run, live or past. */
export function RunPage({ runId }: { runId: string }) {
  const { report, state, error } = useRun(runId);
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
  const own = state.of(runId);
  const { model, backend } = own?.start && 'model' in own.start ? own.start : {};
  const tokens = usage?.totalTokens;
  const facts = [
    formatTime(report.startedAt),
    model,
    backend,
    !isLive && tokens && formatCount(tokens, 'token'),
  ];
  const unfinished = isLive ? 'running' : status === 'paused' ? 'waiting' : 'stopped';
  const stateOf = (path: string) => {
    const { status = 'pending', progress } = own?.phases.get(path) ?? {};
    if (status !== 'working') return { status };
    if (!isLive) return { status: unfinished };
    return { status, progress: progress && `${progress.done} of ${progress.total}` };
  };
  const undecided = approvals
    .flatMap(({ id }) => state.calls.get(id) ?? [])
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
      {own && <Steps part={own} whole={{ runId, unfinished, answer: report.answer }} />}
      {undecided.map((call) => (
        <Approval key={call.id} runId={runId} call={call} asker={state.of(call.origin.runId)} />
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

/** Asks for a decision on one call, showing its arguments whole. */
function Approval({ runId, call, asker }: { runId: string; call: CallState; asker?: PartState }) {
  const [reason, setReason] = useState('');
  const { act, isBusy, error } = useAction();
  const panel = useRef<HTMLElement>(null);
  const decide = (approved: boolean) => () => {
    const decision = { approved, reason: reason.trim() || undefined };
    // This panel is about to go. The next one's buttons do not get the focus, lest a held key decide it.
    const others = [...document.querySelectorAll<HTMLElement>('.panel.wait, h1')].filter(
      (each) => each !== panel.current,
    );
    (others[1] ?? others[0])?.focus({ preventScroll: true });
    return act(() => send(path`runs/${runId}/resume`, { approvals: { [call.id]: decision } }));
  };
  return (
    <section class="panel wait" ref={panel} tabIndex={-1}>
      <h2>
        Allow this call to <code>{printable(call.tool)}</code>?
      </h2>
      {asker?.origin.parentId !== undefined && (
        <p class="quiet">
          Asked by {agentOf(asker) ?? 'an agent'}, for: {truncate(asker.start?.task ?? '', 200)}
        </p>
      )}
      <Block>{formatValue(call.input)}</Block>
      <div class="row">
        <button type="button" class="primary" aria-disabled={isBusy} onClick={decide(true)}>
          Approve
        </button>
        <button type="button" aria-disabled={isBusy} onClick={decide(false)}>
          Deny
        </button>
        <input
          class="grow"
          aria-label="Reason"
          placeholder="A reason, if you deny it"
          value={reason}
          onInput={({ currentTarget }) => setReason(currentTarget.value)}
        />
      </div>
      <Problem error={error} />
    </section>
  );
}

/**
 * Keeps the end of the page in view as it grows, for a run that was seen live, unless the reader
 * scrolls up.
 */
function useFollowing(isLive: boolean): void {
  const wasLive = useRef(false);
  wasLive.current ||= isLive;

  useEffect(() => {
    const page = document.documentElement;
    let height = page.scrollHeight;
    const observer = new ResizeObserver(() => {
      const wasAtEnd = scrollY + innerHeight >= height - NEAR_END_PX;
      height = page.scrollHeight;
      if (wasLive.current && wasAtEnd) scrollTo({ top: height });
    });
    observer.observe(document.body);
    return () => observer.disconnect();
  }, []);
}
