import { useState } from 'preact/hooks';
import { printable } from '../../../core/terminal-text.js';
import type { ToolCall } from '../../../sandbox/mediator.js';
import { path, send } from '../client.js';
import { formatValue } from '../format.js';
import { useAction } from '../hooks.js';
import { Block } from '../parts/code.js';
import { Problem } from '../parts/states.js';

/** Asks for a decision on one call, showing its arguments whole. */
export function Approval({ runId, call }: { runId: string; call: ToolCall }) {
  const [reason, setReason] = useState('');
  const { act, isBusy, error } = useAction();
  const decide = (approved: boolean) => () => {
    const decision = { approved, reason: reason.trim() || undefined };
    return act(() => send(path`runs/${runId}/resume`, { approvals: { [call.id]: decision } }));
  };
  return (
    <section class="panel wait">
      <h2>
        Allow this call to <code>{printable(call.tool)}</code>?
      </h2>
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
