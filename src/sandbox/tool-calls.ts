import { inScopeOf } from '../core/call-scope.js';
import { messageOf } from '../core/errors.js';
import { after } from '../core/timing.js';
import { encodeToSend } from '../core/values.js';
import { describeIssues } from '../tools/schema.js';
import type { ReadyTool, Toolbox } from '../tools/toolbox.js';
import { CallControl } from './call-control.js';
import type { CheckedCall, Mediator, ToolCall, ToolResult } from './mediator.js';
import type { Limits } from './options.js';
import type { HostMessage } from './protocol.js';

/** What the tool calls of one cell depend on. */
export interface ToolCallContext {
  toolbox: Toolbox;
  limits: Limits;
  runId: string | undefined;
  mediate: Mediator;
  /** A call has passed its checks, and its tool starts now. */
  onToolCall(call: ToolCall): void;
  onToolResult(result: ToolResult): void;
  send(message: HostMessage): void;
  /** A call has been answered. */
  onSettled(): void;
}

/** The error of a call that was still under way when its cell ended. The code never sees it. */
export const OUTLIVED_CELL = 'the cell ended before this call did, so its outcome is unknown';

// More than this wait their turn, so that one `gather` cannot flood a service.
const MAX_AT_ONCE = 64;

/** The tool calls of one cell. */
export class ToolCalls {
  readonly #context: ToolCallContext;
  readonly #active = new Map<CallControl, Promise<void>>();
  readonly #queued: (() => void)[] = [];
  #count = 0;
  #closed = false;

  constructor(context: ToolCallContext) {
    this.#context = context;
  }

  get arePending(): boolean {
    return this.#active.size > 0;
  }

  /** Starts a call, and sends the kernel its result in time. */
  start(id: number, name: string, input: unknown): void {
    const { limits, send, onSettled } = this.#context;
    this.#count += 1;
    if (this.#closed || this.#count > limits.toolCalls) {
      const error = this.#closed
        ? 'the cell has ended'
        : `a cell may make at most ${limits.toolCalls} tool calls`;
      send({ type: 'tool-result', id, error });
      return;
    }

    const begin = () => {
      const control = new CallControl();
      const settled = this.#answer(id, name, input, control).then(() => {
        this.#active.delete(control);
        this.#queued.shift()?.();
        onSettled();
      });
      this.#active.set(control, settled);
    };
    if (this.#active.size < MAX_AT_ONCE) begin();
    else this.#queued.push(begin);
  }

  /** Aborts the calls under way, and refuses later ones. Settles once each has been reported. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#queued.length = 0;
    for (const control of this.#active.keys()) {
      control.abort(new Error(OUTLIVED_CELL));
    }
    await Promise.all(this.#active.values());
  }

  async #answer(id: number, name: string, given: unknown, control: CallControl) {
    const { toolbox, mediate, send, onToolCall, onToolResult } = this.#context;
    let started: { id: string; tool: string; at: number } | undefined;
    const report = (outcome: { output: unknown } | { error: string }) => {
      if (!started) return;
      const { at, ...call } = started;
      onToolResult({ ...call, ...outcome, durationMs: performance.now() - at });
    };

    try {
      const ready = toolbox.get(name);
      if (!ready) throw new Error('there is no such tool');
      const { tool } = ready;
      const { needsApproval } = tool;
      const input = await control.race(checkInput(ready, given));
      control.throwIfAborted();

      const call: CheckedCall = {
        tool,
        name,
        given,
        input,
        throwIfAborted: () => control.throwIfAborted(),
        needsApproval: async () =>
          Boolean(typeof needsApproval === 'function' ? await needsApproval(input) : needsApproval),
        execute: async (callId, extra) => {
          control.throwIfAborted();
          started = { id: callId, tool: tool.name, at: performance.now() };
          onToolCall({ id: callId, tool: tool.name, input });
          // A listener that could not record the call has stopped the cell.
          control.throwIfAborted();
          return this.#execute(call, { ...extra, callId }, control);
        },
      };
      const output = await control.race(mediate(call));
      this.#sendOutput(id, name, output);
      report({ output });
    } catch (thrown) {
      const error = messageOf(thrown).slice(0, 100_000);
      send({ type: 'tool-result', id, error });
      report({ error });
    }
  }

  #execute({ tool, name, input }: CheckedCall, known: { callId: string }, control: CallControl) {
    const { limits, runId } = this.#context;
    const context = {
      ...known,
      runId,
      get signal() {
        return control.signal;
      },
    };
    const work = inScopeOf(known.callId, () => tool.execute(input, context));
    if (typeof Object(work).then !== 'function') return work;

    const timeoutMs = tool.timeoutMs ?? limits.toolTimeoutMs;
    const timer = after(timeoutMs, () =>
      control.abort(new Error(`${name} timed out after ${timeoutMs} ms`)),
    );
    return control.race(work).finally(timer.cancel);
  }

  #sendOutput(id: number, name: string, output: unknown): void {
    try {
      this.#context.send({ type: 'tool-result', id, value: encodeToSend(output) });
    } catch (cause) {
      throw new Error(`${name} ran, but its result cannot be returned: ${messageOf(cause)}`);
    }
  }
}

async function checkInput({ input, binding }: ReadyTool, given: unknown): Promise<unknown> {
  const checked = await input.check(given);
  if (!checked.issues) return checked.value;

  const asWritten = (key: PropertyKey) =>
    binding.parameters.find((parameter) => parameter.key === key)?.name ?? key;
  const issues = checked.issues.map(({ path, message }) => ({
    path: path.map((key, index) => (index === 0 ? asWritten(key) : key)),
    message,
  }));
  throw new Error(`bad arguments for ${binding.name}: ${describeIssues(issues)}`);
}
