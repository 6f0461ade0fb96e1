/** Where a run stands if it has no result: what it is waiting for, or why it has none. */
import { formatBytes, printable, truncate } from '../../core/text.js';
import { fieldOf, tryJson } from '../../core/unknown-values.js';
import { isResumable, type RunState } from '../../runs/run-state.js';
import type { RunHeading } from '../../server/reports.js';
import { path, send } from '../client.js';
import { formatOutput } from '../format.js';
import { Action } from '../parts.js';
import { isUnderWay } from './live-run.js';

const WHY_NO_RESULT: Record<string, string> = {
  failed: 'This failed.',
  interrupted: 'This was stopped. Resuming repeats nothing that was finished.',
  'step-limit': 'The agent used all its steps without reaching an answer.',
  budget: 'The agent used all its time or tokens without reaching an answer.',
};

/** Nothing for a run that has its result, or that waits only for a decision. */
export function Standing({
  run,
  state,
  mayResume,
}: {
  run: RunHeading;
  state: RunState;
  mayResume: boolean;
}) {
  if (isUnderWay(run))
    return state.of(run.runId)?.ending ? null : <Activity run={run} state={state} />;
  const isAtBreak = run.status === 'paused' && state.undecided.length === 0;
  const why = isAtBreak ? 'This is paused.' : WHY_NO_RESULT[run.status];
  if (!why) return null;

  const own = state.of(run.runId);
  const phase = fieldOf(fieldOf(own?.ending, 'error'), 'phase');
  const lastError = run.status === 'step-limit' ? own?.lastCell?.result?.error : undefined;
  const cause =
    run.error?.message ??
    (lastError && `Its last code raised ${lastError.name}: ${lastError.message}`);
  const isFailure = run.status === 'failed';
  return (
    <div class={`standing ${isFailure ? 'bad' : 'plain'}`} role={isFailure ? 'alert' : 'status'}>
      <div class="grow">
        <b>{isFailure && typeof phase === 'string' ? `The phase “${phase}” failed.` : why}</b>
        {cause && <p class="prose">{formatCause(cause)}</p>}
      </div>
      {mayResume && isResumable(run) && (
        <Action work={() => send(path`runs/${run.runId}/resume`)}>
          {isFailure ? 'Try again' : 'Resume'}
        </Action>
      )}
    </div>
  );
}

/** An error's message, as a sentence begins. */
export function formatCause(message: string): string {
  // Zod's message is a list of its issues, as JSON.
  const worded = message.replace(/\[\n {2}\{\n.*\n\]$/s, (list) => {
    const issues = [tryJson(list)].flat().map(Object);
    const lines = issues.map(({ path = [], message }) =>
      [[path].flat().join('.'), message].filter(Boolean).join(': '),
    );
    return issues.every((issue) => issue.message) ? lines.join('; ') : list;
  });
  return formatOutput(worded).replace(/^the /, 'The ');
}

function Activity({ run, state }: { run: RunHeading; state: RunState }) {
  const { message, doneBytes, totalBytes } = { ...run.waiting };
  const doing = activityOf(run, state);
  if (!doing && !message) return null;
  const amount = [doneBytes, totalBytes].flatMap((bytes) =>
    bytes === undefined ? [] : formatBytes(bytes),
  );
  const words = printable(message?.replace(/\.$/, '') ?? doing ?? '');
  const isSetUp = message !== undefined || doing?.startsWith('Installing');
  return (
    <div class="activity">
      <span class="dot busy" />
      <span class="line" role="status">
        {words}…
      </span>
      {isSetUp && (
        <progress
          aria-label={words}
          {...(totalBytes && { value: doneBytes, max: totalBytes })}
          key={totalBytes}
        />
      )}
      <span class="amount">{amount.join(' of ')}</span>
    </div>
  );
}

function activityOf({ status, runId, workflow }: RunHeading, state: RunState): string | undefined {
  if (!state.of(runId)) return status === 'queued' ? 'Waiting for its turn' : 'Starting';
  const call = [...state.calls.values()].findLast(
    ({ hasStarted, result, cell }) => hasStarted && !result && !cell.result,
  );
  const { packages, url } = Object(call?.input);
  if (call?.tool === 'install_packages') return `Installing ${[packages].flat().join(', ')}`;
  if (call?.tool === 'http_request') return `Fetching ${truncate(String(url), 100)}`;
  if (workflow) return undefined;
  if (call) return `Calling ${call.tool}`;
  if (state.undecided.length > 0) return 'Waiting for your decision';

  const cell = state.of(state.last?.runId ?? '')?.lastCell;
  if (!cell || cell.result) return state.last?.type === 'text-delta' ? 'Writing' : 'Thinking';
  const [lastLine] = formatOutput(cell.printed.slice(-1000)).split('\n').slice(-1);
  return lastLine ? `Running code: ${lastLine}` : 'Running code';
}
