import { useEffect, useRef } from 'preact/hooks';
import { printable, truncate } from '../../core/text.js';
import { type CallState, isResumable, type PartState } from '../../runs/run-state.js';
import type { RunHeading, RunReport } from '../../server/reports.js';
import { path, send, useAction, useGet } from '../client.js';
import { formatCount, formatTime, formatValue } from '../format.js';
import { GraphView } from '../graph-view.js';
import { Action, Badge, Block, Button, Heading, Problem } from '../parts.js';
import { Composer } from './composer.js';
import { agentOf, Files, Steps } from './steps.js';
import { isUnderWay, useRun } from './use-run.js';

const MAX_TITLE_CHARS = 160;
const NEAR_END_PX = 120;

const WHY_NO_ANSWER: Record<string, string> = {
  queued: 'It waits for its turn.',
  running: 'Working…',
  interrupted: 'It was stopped. Resuming repeats no finished step.',
  'step-limit': 'There was no answer within the step limit.',
  budget: 'There was no answer within the budget.',
};

/** One run, live or past. */
export function RunPage({ runId }: { runId: string }) {
  const { report, state, error } = useRun(runId);
  const isLive = report !== undefined && isUnderWay(report);
  useFollowing(isLive);
  if (!report && !error) return <p class="quiet">Loading…</p>;
  if (!report) {
    return (
      <>
        <Heading>Run</Heading>
        <Problem error={error} />
      </>
    );
  }

  const { task, workflow, status, conversation, usage, graph, approvals = [] } = report;
  const own = state.of(runId);
  const { model, backend } = own?.start && 'model' in own.start ? own.start : {};
  const tokens = !isLive && usage?.totalTokens && formatCount(usage.totalTokens, 'token');
  const facts = [formatTime(report.startedAt), model, backend, tokens];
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
  const from = path`runs?conversation=${conversation}&before=${runId}&limit=1`;
  const { data } = useGet<{ runs: RunHeading[] }>(from);
  const [last] = data?.runs ?? [];
  return last ? (
    <a class="back" href={path`#/runs/${last.runId}`}>
      ← {truncate(last.task, 80)}
    </a>
  ) : null;
}

function Controls({ report }: { report: RunReport }) {
  const run = path`runs/${report.runId}`;
  if (isUnderWay(report)) return <Action work={() => send(`${run}/cancel`)}>Stop</Action>;

  const mayResume = isResumable(report) && !report.approvals?.length;
  async function remove(): Promise<void> {
    if (!confirm('Delete this run and its files?')) return;
    await send(run, {}, 'DELETE');
    location.hash = '/runs';
  }
  return (
    <>
      {mayResume && <Action work={() => send(`${run}/resume`)}>Resume</Action>}
      <Action work={remove}>Delete</Action>
    </>
  );
}

function Outcome({ report }: { report: RunReport }) {
  const { runId, status, answer, results, files = [], error } = report;
  if (error?.phase) return <Problem error={`${error.phase} failed: ${error.message}`} />;
  if (error) return <Problem error={error.message} />;
  if (status !== 'answered' && status !== 'completed') {
    return (
      <>
        <p class="quiet">{WHY_NO_ANSWER[status]}</p>
        {status !== 'paused' && status !== 'running' && <Files files={files} runId={runId} />}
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
      <Files files={files} runId={runId} />
    </section>
  );
}

/** Asks for a decision on one call, showing its arguments whole. */
function Approval({ runId, call, asker }: { runId: string; call: CallState; asker?: PartState }) {
  const { act, isBusy, error } = useAction();
  const [panel, reason] = [useRef<HTMLElement>(null), useRef<HTMLInputElement>(null)];
  const decide = (approved: boolean) => () => {
    const decision = { approved, reason: reason.current?.value.trim() || undefined };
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
        <Button class="primary" aria-disabled={isBusy} onClick={decide(true)}>
          Approve
        </Button>
        <Button aria-disabled={isBusy} onClick={decide(false)}>
          Deny
        </Button>
        <input
          ref={reason}
          class="grow"
          aria-label="Reason"
          placeholder="A reason, if you deny it"
        />
      </div>
      <Problem error={error} />
    </section>
  );
}

/** Keeps the end of a run that was seen live in view as it grows, unless the reader scrolls up. */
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
