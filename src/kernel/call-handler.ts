/** What decides whether, when and where a tool runs once code has called it. */
import { randomUUID } from 'node:crypto';
import { messageOf } from '../core/errors.js';
import type { Tool } from '../tools/tool.js';

/** A call that code made to a tool. */
export interface ToolCall {
  /** The same in every event of this call, and after a resume. */
  id: string;
  /** The tool's own name, not its Python one. */
  tool: string;
  /** Its arguments, as the tool's schema gave them back. */
  input: unknown;
}

/** How a {@link ToolCall} ended: with `output`, or with the `error` that the code was given. */
export type ToolResult = { id: string; tool: string; durationMs: number } & (
  | { output: unknown }
  | { error: string }
);

/** Whether a call may go ahead. A denial's reason is shown to the code. */
export interface Decision {
  approved: boolean;
  reason?: string;
}

/** Decides a call to a `needsApproval` tool. */
export type ApprovalHandler = (call: ToolCall) => Decision | Promise<Decision>;

/** A call whose arguments are valid, and which has been neither approved nor started. */
export interface CheckedCall {
  tool: Tool;
  /** What the code called it. */
  name: string;
  /** The arguments as the code gave them, and as the tool's schema gives them back. */
  given: unknown;
  input: unknown;
  /** The code can do nothing else until it has the result, unless it has threads. */
  isBlocking: boolean;
  /** What the cell has read of the clock and of entropy since its last call. */
  readings?: string | undefined;
  /** Aborts when the cell ends. */
  control: CallControl;
  /** Reports the call to the cell's `onToolCall` under this id, and then runs the tool in `scope`. */
  execute(id: string, scope?: CallScope): Promise<unknown>;
}

/** Calls `work` in an async context of its choice, such as a span's, and gives what that does. */
export type CallScope = <Result>(work: () => Result) => Result;

/** Decides what becomes of each call. What it gives or throws goes to the code. */
export type CallHandler = (call: CheckedCall) => Promise<unknown>;

/** Whether the tool wants this call approved, in a run with this `context`. */
export async function needsApproval(
  { tool: { needsApproval: rule }, input }: Pick<CheckedCall, 'tool' | 'input'>,
  context: unknown,
  callId: string,
): Promise<boolean> {
  return Boolean(typeof rule === 'function' ? await rule(input, { context, callId }) : rule);
}

/** Asks the handler. Only `approved: true` approves: a throw, or no handler at all, is a denial. */
export async function decisionOn(call: ToolCall, handler?: ApprovalHandler): Promise<Decision> {
  if (!handler) return { approved: false, reason: 'nobody is there to approve it' };
  try {
    const given = await handler(call);
    return { approved: given?.approved === true, reason: given?.reason };
  } catch (error) {
    return { approved: false, reason: messageOf(error) };
  }
}

/** What code is told of a call that was denied. */
export function denialOf(name: string, reason: string | undefined): Error {
  return new Error(`the call to ${name} was denied${reason ? `: ${reason}` : ''}`);
}

/** Asks for approval where a tool needs it, and then runs it. */
export function askingFirst(onApproval?: ApprovalHandler): CallHandler {
  return async (call) => {
    const id = randomUUID();
    if (await needsApproval(call, undefined, id)) {
      call.control.throwIfAborted();
      const request = { id, tool: call.tool.name, input: call.input };
      const { approved, reason } = await decisionOn(request, onApproval);
      if (!approved) throw denialOf(call.name, reason);
    }
    return call.execute(id);
  };
}

/**
 * Ends a tool call early. It does what an AbortController and a listener would, but most calls
 * never look at their signal, and making one is a fair part of a quick call's cost.
 */
export class CallControl {
  readonly #controller = new AbortController();
  #reason: Error | undefined;
  readonly #rejects: ((reason: Error) => void)[] = [];

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  abort(reason: Error): void {
    this.#reason ??= reason;
    for (const reject of this.#rejects) reject(reason);
    this.#controller.abort(reason);
  }

  get isAborted(): boolean {
    return this.#reason !== undefined;
  }

  throwIfAborted(): void {
    if (this.#reason) throw this.#reason;
  }

  /** Settles as `work` does, unless the call is aborted first. */
  race<Result>(work: Result | PromiseLike<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#rejects.push(reject);
      Promise.resolve(work).then(resolve, reject);
      if (this.#reason) reject(this.#reason);
    });
  }
}
