/** A call that needs approval: the question, and then in the same room what came of it. */
import type { RefObject } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { clip, printable, truncate } from '../../core/text.js';
import type { Decision } from '../../kernel/call-handler.js';
import { type CallState, isResumable, type RunState } from '../../runs/run-state.js';
import type { RunHeading } from '../../server/reports.js';
import { path, send, useAction } from '../client.js';
import { formatBriefly, formatValue } from '../format.js';
import { Badge, Block, Button, Fold, Problem, toneOf } from '../parts.js';
import { fieldsIn } from '../results/rows.js';
import { isUnderWay } from './live-run.js';
import { agentOf } from './work.js';

// A card may appear or move under a pointer that was about to click on something else.
const ARMING_MS = 600;
const LOOK_MS = 100;
const LONG_LINES = 8;
const MAX_RESULT_CHARS = 20_000;

/** The run that the calls are in. */
interface Within {
  run: RunHeading;
  state: RunState;
}

/** In the order that they were asked for. One that is decided keeps its place and its height. */
export function Approvals({ calls, run, state }: Within & { calls: CallState[] }) {
  // A decision would set a run going that has been stopped. It asks again if it is resumed.
  const mayDecide = calls.length > 0 && (isUnderWay(run) || run.status === 'paused');
  const waiting = new Set(mayDecide ? state.undecided : []);
  return calls.map((call) => (
    <Approval key={call.id} call={call} waits={waiting.has(call)} run={run} state={state} />
  ));
}

function Approval({ call, waits, run, state }: Within & { call: CallState; waits: boolean }) {
  const { act, isBusy, error } = useAction();
  const [sent, setSent] = useState<Decision>();
  const [card, reason] = [useRef<HTMLElement>(null), useRef<HTMLInputElement>(null)];

  const decision = call.decision ?? sent;
  const isOpen = waits && !decision;
  const { isArmed, isSteady } = useSteadiness(card, isOpen);
  const decide = (approved: boolean) => (click: MouseEvent) => {
    if (!isSteady() || click.detail > 1) return;
    const given = { approved, reason: (!approved && reason.current?.value.trim()) || undefined };
    // Not the next card's button, which a held key would press.
    card.current?.focus({ preventScroll: true });
    void act(async () => {
      await send(path`runs/${run.runId}/resume`, { approvals: { [call.id]: given } });
      setSent(given);
    });
  };

  const asker = state.of(call.origin.runId);
  const status = isOpen
    ? 'waiting'
    : !decision
      ? 'lapsed'
      : decision.approved
        ? 'approved'
        : 'denied';
  return (
    <article
      ref={card}
      class={`approval ${toneOf(status)}`}
      tabIndex={-1}
      aria-label={`Call to ${printable(call.tool)}`}
      data-awaits-click={isOpen && isArmed ? '' : undefined}
    >
      <header>
        <h2 class="line grow">
          Allow <code>{printable(call.tool)}</code>?
        </h2>
        <Badge status={status} />
      </header>
      {asker?.origin.parentId !== undefined && (
        <p class="quiet">
          Asked by {agentOf(asker) ?? 'an agent'}, for: {truncate(asker.start?.task ?? '', 200)}
        </p>
      )}
      <Arguments input={call.input} />
      <div class="stacked">
        <div class="row" inert={!isOpen}>
          <Button class="primary" aria-disabled={isBusy || !isArmed} onClick={decide(true)}>
            Approve
          </Button>
          <Button aria-disabled={isBusy || !isArmed} onClick={decide(false)}>
            Deny
          </Button>
          <input
            ref={reason}
            class="grow"
            aria-label="Reason"
            placeholder="A reason, if you deny it"
          />
        </div>
        <div role="status">{!isOpen && <Outcome call={call} decision={decision} run={run} />}</div>
      </div>
      <Problem error={error} />
    </article>
  );
}

/** Whether a card has kept its place on the page for long enough to have been aimed at. */
function useSteadiness(card: RefObject<HTMLElement | null>, isWatched: boolean) {
  const [isArmed, setArmed] = useState(false);
  const seen = useRef({ bottom: Number.NaN, at: 0 });

  function isSteady(): boolean {
    const bottom = (card.current?.getBoundingClientRect().bottom ?? 0) + scrollY;
    const now = performance.now();
    if (!(Math.abs(bottom - seen.current.bottom) < 2)) seen.current = { bottom, at: now };
    const hasStayed = now - seen.current.at >= ARMING_MS;
    setArmed(hasStayed);
    return hasStayed;
  }
  useEffect(() => {
    if (!isWatched) return;
    seen.current.bottom = Number.NaN;
    isSteady();
    const timer = setInterval(isSteady, LOOK_MS);
    return () => clearInterval(timer);
  }, [isWatched]);
  return { isArmed, isSteady };
}

/** Each by its name. A long one scrolls by itself, so that it hides none of the others. */
function Arguments({ input }: { input: unknown }) {
  const fields = Object.entries(fieldsIn(input) ?? { input });
  if (fields.length === 0) return <p class="quiet">It has no arguments.</p>;
  return (
    <dl class="arguments">
      {fields.map(([name, value]) => {
        const isLines = typeof value === 'string' && value.includes('\n');
        const text = isLines ? printable(value) : formatValue(value);
        const lines = text.split('\n').length;
        const size =
          lines > LONG_LINES ? `${lines} lines` : text.length > 200 && `${text.length} characters`;
        return (
          <div key={name}>
            <dt>
              {printable(name)} {size && <span class="quiet">({size})</span>}
            </dt>
            <dd>
              <Block kind={size || isLines ? 'card' : ''}>{text}</Block>
            </dd>
          </div>
        );
      })}
    </dl>
  );
}

/** Whether the call was really made. */
function Outcome(props: { call: CallState; decision: Decision | undefined; run: RunHeading }) {
  const { call, decision, run } = props;
  const { result, hasStarted } = call;
  if (result && hasStarted) {
    const isError = 'error' in result;
    const whole = () => (isError ? printable(result.error) : formatValue(result.output));
    const brief = isError
      ? truncate(printable(result.error), 200)
      : formatBriefly(result.output, 200);
    const summary = (
      <span class="line">
        {isError ? 'The call was made, and failed:' : 'The call was made, and gave'}{' '}
        <code>{brief}</code>
      </span>
    );
    return <Fold summary={summary}>{() => <Block>{clip(whole(), MAX_RESULT_CHARS)}</Block>}</Fold>;
  }

  const words = () => {
    if (!decision) return 'The call was not made. Nothing waits for it now.';
    if (!decision.approved)
      return `The call was not made${decision.reason ? `: ${decision.reason}` : '.'}`;
    if (hasStarted) {
      return isUnderWay(run)
        ? 'The call is being made…'
        : 'The call was begun, and its outcome is unknown.';
    }
    if (isUnderWay(run) || !call.decision) return 'The call is about to be made…';
    return isResumable(run) ? 'The call has not been made yet.' : 'The call was not made.';
  };
  return (
    <p class="line" title={decision?.reason}>
      {words()}
    </p>
  );
}
