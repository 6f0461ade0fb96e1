/**
 * Approvals from revision 2026-07-28 on, where a server cannot send a request. It answers a call
 * with its questions, and the client repeats the call with the answers. The cell waits meanwhile.
 */
import { randomUUID } from 'node:crypto';
import {
  type CallToolResult,
  type InputRequiredResult,
  inputRequired,
  type ServerContext,
} from '@modelcontextprotocol/server';
import { after, whenAborted } from '../../core/timing.js';
import type { Decision, ToolCall } from '../../kernel/mediator.js';
import { APPROVAL_TIMEOUT_MS, decisionOf, formFor } from './approval-form.js';
import { type Asker, failure } from './interpreter.js';

type Request = ServerContext['mcpReq'];
type Reply = CallToolResult | InputRequiredResult;
type Work = (asker: Asker) => Promise<CallToolResult>;

interface Question {
  call: ToolCall;
  decide(decision: Decision): void;
}

// How long code is given to make the calls that go with one, as in `asyncio.gather`.
const GATHER_MS = 50;

/** One call, over as many requests as it takes. */
class Exchange {
  readonly #stop = new AbortController();
  readonly #result: Promise<CallToolResult>;
  readonly #unasked: Question[] = [];
  #asked: Question[] = [];
  #onQuestion = () => {};

  constructor(work: Work) {
    this.#result = work({
      signal: this.#stop.signal,
      onApproval: (call) =>
        new Promise((decide) => {
          this.#unasked.push({ call, decide });
          this.#onQuestion();
        }),
    });
  }

  /** Takes a request's answers, and gives the result, or else the calls to ask about next. */
  async advance({ inputResponses, signal }: Request): Promise<CallToolResult | ToolCall[]> {
    const watcher = whenAborted(signal, () => this.stop());
    for (const { call, decide } of this.#asked) decide(decisionOf(inputResponses?.[call.id]));

    const hasQuestions = new Promise<void>((resolve) => {
      this.#onQuestion = () => void after(GATHER_MS, resolve);
      if (this.#unasked.length > 0) this.#onQuestion();
    });
    const result = await Promise.race([this.#result, hasQuestions]).finally(watcher.cancel);
    this.#asked = this.#unasked.splice(0);
    return result ?? this.#asked.map(({ call }) => call);
  }

  stop(): void {
    this.#stop.abort();
  }
}

/** The calls that wait for their clients to come back. */
export class RoundTrips {
  readonly #parked = new Map<string, { exchange: Exchange; expiry: { cancel(): void } }>();

  /** Begins `work`, or goes on with the call that this request repeats. */
  async serve(request: Request, work: Work): Promise<Reply> {
    const state = request.requestState<string>();
    const exchange = state === undefined ? new Exchange(work) : this.#take(state);
    if (!exchange) return failure('Approval came too late, so the code was stopped. Run it again.');

    const next = await exchange.advance(request);
    if (!Array.isArray(next)) return next;

    // It says nothing, cannot be guessed, and is good once.
    const requestState = randomUUID();
    const expiry = after(APPROVAL_TIMEOUT_MS, () => this.#take(requestState)?.stop());
    this.#parked.set(requestState, { exchange, expiry });
    const forms = next.map((call) => [call.id, inputRequired.elicit(formFor(call))]);
    return inputRequired({ requestState, inputRequests: Object.fromEntries(forms) });
  }

  #take(state: string): Exchange | undefined {
    const parked = this.#parked.get(state);
    this.#parked.delete(state);
    parked?.expiry.cancel();
    return parked?.exchange;
  }
}
