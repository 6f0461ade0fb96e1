import type { Limits } from '../backends/options.js';
import { inScopeOf } from '../core/call-scope.js';
import { messageOf } from '../core/errors.js';
import { after } from '../core/timing.js';
import { encodeToSend, type Json } from '../core/values.js';
import { describeIssues } from '../tools/schema.js';
import type { ToolContext } from '../tools/tool.js';
import type { ReadyTool, Toolbox } from '../tools/toolbox.js';
import { CallControl } from './call-control.js';
import type { CheckedCall, Mediator, ToolCall, ToolResult } from './mediator.js';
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
  /** Every call that has come so far has reached `mediate`, or has been refused. */
  onChecked(): void;
  /** A call has been answered. */
  onSettled(): void;
}

/** A call as a kernel makes it. */
export type CallRequest = { id: number } & Pick<
  CheckedCall,
  'name' | 'given' | 'isBlocking' | 'readings'
>;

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
  #unchecked = 0;
  #closed = false;

  constructor(context: ToolCallContext) {
    this.#context = context;
  }

  get arePending(): boolean {
    return this.#active.size > 0;
  }

  get areChecked(): boolean {
    return this.#unchecked === 0;
  }

  /** Starts a call, and sends the kernel its result in time. */
  start(request: CallRequest): void {
    const { id } = request;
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
      const settled = this.#answer(request, control).then(() => {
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

  async #answer(request: CallRequest, control: CallControl) {
    const { id, name } = request;
    const { limits, runId, mediate, send, onToolCall, onToolResult } = this.#context;
    let started: { id: string; tool: string; at: number } | undefined;
    const report = (outcome: { output: unknown } | { error: string }) => {
      if (!started) return;
      const { at, ...call } = started;
      onToolResult({ ...call, ...outcome, durationMs: performance.now() - at });
    };

    const begin = async () => {
      const ready = this.#context.toolbox.get(name);
      if (!ready) throw new Error('there is no such tool');
      const { tool } = ready;
      const input = await control.race(checkInput(ready, request.given));
      control.throwIfAborted();

      const execute = async (callId: string) => {
        control.throwIfAborted();
        started = { id: callId, tool: tool.name, at: performance.now() };
        onToolCall({ id: callId, tool: tool.name, input });
        // A listener that could not record the call has stopped the cell.
        control.throwIfAborted();
        return executeTool({ tool, name, input, control }, { callId, runId }, limits.toolTimeoutMs);
      };
      return { outcome: control.race(mediate({ ...request, tool, input, control, execute })) };
    };

    this.#unchecked += 1;
    try {
      const { outcome } = await begin().finally(() => {
        if (--this.#unchecked === 0) this.#context.onChecked();
      });
      const output = await outcome;
      sendOutput(name, output, (value) => send({ type: 'tool-result', id, value }));
      report({ output });
    } catch (thrown) {
      const error = errorTextOf(thrown);
      send({ type: 'tool-result', id, error });
      report({ error });
    }
  }
}

/** Runs a tool within its time limit. `known` becomes its context, with the signal. */
export function executeTool(
  { tool, name, input, control }: Pick<CheckedCall, 'tool' | 'name' | 'input' | 'control'>,
  known: Omit<ToolContext, 'signal'>,
  defaultTimeoutMs: number,
): unknown {
  const context = {
    ...known,
    get signal() {
      return control.signal;
    },
  };
  const work = inScopeOf(known.callId, () => tool.execute(input, context));
  if (typeof Object(work).then !== 'function') return work;

  const timeoutMs = tool.timeoutMs ?? defaultTimeoutMs;
  const timer = after(timeoutMs, () =>
    control.abort(new Error(`${name} timed out after ${timeoutMs} ms`)),
  );
  return control.race(work).finally(timer.cancel);
}

/** Hands a tool's result to `send`, encoded. Throws what code is told if that cannot be done. */
export function sendOutput(name: string, output: unknown, send: (value: Json) => void): void {
  try {
    send(encodeToSend(output));
  } catch (cause) {
    throw new Error(`${name} ran, but its result cannot be returned: ${messageOf(cause)}`);
  }
}

/** What code is told of a call that threw. */
export function errorTextOf(thrown: unknown): string {
  return messageOf(thrown).slice(0, 100_000);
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
