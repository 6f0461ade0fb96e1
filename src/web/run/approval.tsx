import { useRef, useState } from 'preact/hooks';
import { printable, truncate } from '../../core/text.js';
import { path, send } from '../client.js';
import { formatValue } from '../format.js';
import { useAction } from '../hooks.js';
import { Block } from '../parts/code.js';
import { Problem } from '../parts/states.js';
import type { Call } from './transcript.js';

/** Asks for a decision on one call, showing its arguments whole. */
export function Approval({ runId, call }: { runId: string; call: Call }) {
  const [reason, setReason] = useState('');
  const { act, isBusy, error } = useAction();
  const panel = useRef<HTMLElement>(null);
  const { agent, task = '', runId: asker } = call.thread;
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
      {asker !== runId && (
        <p class="quiet">
          Asked by {agent ?? 'an agent'}, for: {truncate(task, 200)}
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
