/** The calls that one cell makes to the host's tools, and its reports of those to Python tools. */
import { messageOf } from '../core/errors.js';
import { after } from '../core/timing.js';
import { decodeValue, encodeToSend, type Json, readWhole } from '../core/values.js';
import { describeIssues } from '../tools/schema.js';
import type { ToolContext } from '../tools/tool.js';
import type { ReadyTool, Toolbox } from '../tools/toolbox.js';
import {
  CallControl,
  type CallHandler,
  type CallScope,
  type CheckedCall,
  type ToolCall,
  type ToolResult,
} from './call-handler.js';
import type { Connection } from './connection.js';
import type { Errand } from './doors.js';
import { checkFileName } from './files.js';
import type { Limits } from './limits.js';
import type { GuestMessageOf, HostMessage } from './protocol.js';

/** What the tool calls of one cell depend on. */
export interface ToolCallContext {
  toolbox: Toolbox;
  limits: Limits;
  timeZone: string;
  /** Takes a tool's file, and gives its name. Without this the runner is sent the file. */
  saveFile?(name: string, data: Uint8Array): Promise<string>;
  runId?: string;
  handleCall: CallHandler;
  /** A call has passed its checks, and its tool starts now. */
  onToolCall(call: ToolCall): void;
  onToolResult(result: ToolResult): void;
  errands?: Record<string, Errand>;
  send(message: HostMessage): void;
  sendParts: Connection['sendParts'];
  /** Every call that has come so far has reached `handleCall`, or has been refused. */
  onChecked(): void;
  /** A call has been answered. */
  onSettled(): void;
}

type CallRequest = Pick<CheckedCall, 'name' | 'given' | 'isBlocking' | 'readings'> &
  Pick<ToolCallContext, 'send'>;

/** The error of a call that was still under way when its cell ended. The code never sees it. */
export const OUTLIVED_CELL = 'the cell ended before this call did, so its outcome is unknown';

// More than this wait their turn, so that one `gather` cannot flood a service.
const MAX_AT_ONCE = 64;
const MAX_ERRANDS = 256;

/** The tool calls of one cell. */
export class ToolCalls {
  readonly #context: ToolCallContext;
  readonly #active = new Map<CallControl, Promise<void>>();
  readonly #errands = new Set<CallControl>();
  readonly #queued: (() => void)[] = [];
  #count = 0;
  #unchecked = 0;
  #closed = false;

  constructor(context: ToolCallContext) {
    this.#context = context;
  }

  get arePending(): boolean {
    return this.#active.size + this.#errands.size > 0;
  }

  get areChecked(): boolean {
    return this.#unchecked === 0;
  }

  /** Starts a call, and sends the kernel its result in time. */
  start(
    { id, name, input, waiting, readings }: Omit<GuestMessageOf<'tool-call'>, 'type'>,
    send = this.#context.send,
  ): void {
    const request = { name, given: decodeValue(input), isBlocking: waiting, readings, send };
    const { limits, onSettled } = this.#context;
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
      const settled = this.#answer(id, request, control).then(() => {
        this.#active.delete(control);
        this.#queued.shift()?.();
        onSettled();
      });
      this.#active.set(control, settled);
    };
    if (this.#active.size < MAX_AT_ONCE) begin();
    else this.#queued.push(begin);
  }

  /** Makes a call for a program that the code has started, and gives its result to the host. */
  callForProgram(name: string, input: Json): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.start({ id: 0, name, input, waiting: false }, (reply) => {
        if ('value' in reply) resolve(reply.value);
        else if ('error' in reply) reject(new Error(reply.error));
      });
    });
  }

  /** Does work that is neither counted nor recorded. The cell's clock stops for it as for a call. */
  runErrand({ id, name, input }: GuestMessageOf<'errand'>): void {
    const { errands = {}, send, sendParts, onSettled } = this.#context;
    const control = new CallControl();
    const work = async () => {
      const errand = Object.hasOwn(errands, name) ? errands[name] : undefined;
      if (!errand || this.#closed) throw new Error('the cell has ended');
      if (this.#errands.size > MAX_ERRANDS)
        throw new Error('too many replies are being read at once');
      const { value = null, payload, onSent } = await control.race(errand(input, control.signal));
      const result = { type: 'tool-result', id, value } as const;
      if (payload) sendParts(result, payload, onSent);
      else send(result);
    };
    this.#errands.add(control);
    void work()
      .catch((thrown: unknown) => send({ type: 'tool-result', id, error: errorTextOf(thrown) }))
      .finally(() => {
        this.#errands.delete(control);
        onSettled();
      });
  }

  /** Aborts the calls under way, and refuses later ones. Settles once each has been reported. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#queued.length = 0;
    for (const control of [...this.#active.keys(), ...this.#errands])
      control.abort(new Error(OUTLIVED_CELL));
    await Promise.all(this.#active.values());
  }

  async #answer(id: number, { send, ...request }: CallRequest, control: CallControl) {
    const { name } = request;
    const { limits, runId, handleCall, onToolCall, onToolResult } = this.#context;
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
      const input = await control.race(checkInput(ready, request.given, this.#context.timeZone));
      control.throwIfAborted();

      const execute = async (callId: string, scope?: CallScope) => {
        control.throwIfAborted();
        started = { id: callId, tool: tool.name, at: performance.now() };
        onToolCall({ id: callId, tool: tool.name, input });
        // A listener that could not record the call has stopped the cell.
        control.throwIfAborted();
        const options = { known: { callId, runId }, defaultTimeoutMs: limits.toolTimeoutMs, scope };
        return runTool({ tool, name, input, control }, options);
      };
      return { outcome: control.race(handleCall({ ...request, tool, input, control, execute })) };
    };

    this.#unchecked += 1;
    try {
      const { outcome } = await begin().finally(() => {
        if (--this.#unchecked === 0) this.#context.onChecked();
      });
      const output = await outcome;
      const deliver = (value: Json) => send({ type: 'tool-result', id, value });
      await sendOutput(name, output, deliver, this.#context.saveFile);
      report({ output });
    } catch (thrown) {
      const error = errorTextOf(thrown);
      send({ type: 'tool-result', id, error });
      report({ error });
    }
  }
}

interface RunToolOptions {
  /** Becomes the tool's context, with the call's signal. */
  known: Omit<ToolContext, 'signal'>;
  /** For a tool that has no limit of its own. */
  defaultTimeoutMs: number;
  /** Default: the caller's async context. */
  scope?: CallScope | undefined;
}

/** Runs a tool within its time limit. */
export function runTool(
  { tool, name, input, control }: Pick<CheckedCall, 'tool' | 'name' | 'input' | 'control'>,
  { known, defaultTimeoutMs, scope = (work) => work() }: RunToolOptions,
): unknown {
  const context = {
    ...known,
    get signal() {
      return control.signal;
    },
  };
  const work = scope(() => tool.execute(input, context));
  if (typeof Object(work).then !== 'function') return work;

  const timeoutMs = tool.timeoutMs ?? defaultTimeoutMs;
  const timer = after(timeoutMs, () =>
    control.abort(new Error(`${name} timed out after ${timeoutMs} ms`)),
  );
  return control.race(work).finally(timer.cancel);
}

/** Hands a tool's result to `send`, encoded. Throws what code is told if that cannot be done. */
export async function sendOutput(
  name: string,
  output: unknown,
  send: (value: Json) => void,
  saveFile?: ToolCallContext['saveFile'],
): Promise<void> {
  try {
    const names = new Map<File, string>();
    const encoded = encodeToSend(output, (file) => {
      names.set(file, checkFileName(file.name));
      return null;
    });
    if (names.size === 0) return send(encoded);

    for (const [file, wanted] of names) {
      const data = await readWhole(file);
      if (saveFile) names.set(file, await saveFile(wanted, data));
    }
    send(encodeToSend(output, saveFile && ((file) => names.get(file) ?? null)));
  } catch (cause) {
    throw new Error(`${name} ran, but its result cannot be returned: ${messageOf(cause)}`);
  }
}

/** What code is told of a call that threw. */
export function errorTextOf(thrown: unknown): string {
  return messageOf(thrown).slice(0, 100_000);
}

async function checkInput(
  { input, binding }: ReadyTool,
  given: unknown,
  timeZone: string,
): Promise<unknown> {
  const checked = await input.check(given, timeZone);
  if (!checked.issues) return checked.value;

  const asWritten = (key: PropertyKey) =>
    binding.parameters.find((parameter) => parameter.key === key)?.name ?? key;
  const issues = checked.issues.map(({ path, message }) => ({
    path: path.map((key, index) => (index === 0 ? asWritten(key) : key)),
    message,
  }));
  throw new Error(`bad arguments for ${binding.name}: ${describeIssues(issues)}`);
}
