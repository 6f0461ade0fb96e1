/** How the client's user is asked to approve a call, and what counts as a yes. */

import { randomUUID } from 'node:crypto';
import {
  type CallToolResult,
  type InputRequiredResult,
  inputRequired,
  type ServerContext,
} from '@modelcontextprotocol/server';
import * as z from 'zod';
import { messageOf } from '../../core/errors.js';
import { clip } from '../../core/text.js';
import { after, whenAborted } from '../../core/timing.js';
import type { Decision, ToolCall } from '../../kernel/call-handler.js';
import { toLiteral } from '../../tools/syntax.js';
import { type Asker, failure } from './interpreter.js';

/** The kernel serves nobody else meanwhile, so a question cannot stay open for ever. */
const APPROVAL_TIMEOUT_MS = 5 * 60_000;

/** For a client without elicitation. */
export const CANNOT_ASK = {
  approved: false,
  reason: 'it needs approval, and this MCP client cannot ask its user',
};

const MAX_INPUT_CHARS = 10_000;
// How long code is given to make the calls that go with one, as in `asyncio.gather`.
const GATHER_MS = 50;

type Request = ServerContext['mcpReq'];
type Work = (asker: Asker) => Promise<CallToolResult>;

// A client that accepts every form unseen leaves the box unticked.
const consent = z.object({
  action: z.literal('accept'),
  content: z.object({ approve: z.literal(true) }),
});
const takesForms = z.object({
  elicitation: z
    .object({ form: z.unknown().optional(), url: z.unknown().optional() })
    .refine(({ form, url }) => form !== undefined || url === undefined),
});

/** Whether a client with these capabilities can show the form. */
export function canAsk(capabilities: unknown): boolean {
  return takesForms.safeParse(capabilities).success;
}

/** The parameters of an elicitation. */
function formFor({ tool, input }: ToolCall) {
  const approve = { type: 'boolean' as const, title: 'Allow this call', default: false };
  return {
    message: `The code wants to call ${tool} with ${clip(toLiteral(input), MAX_INPUT_CHARS)}`,
    requestedSchema: { type: 'object' as const, properties: { approve }, required: ['approve'] },
  };
}

/** Anything but a ticked box is a refusal. */
function decisionOf(answer: unknown): Decision {
  return consent.safeParse(answer).success
    ? { approved: true }
    : { approved: false, reason: 'the user did not allow it' };
}

/** Does `work`, and asks by requests to the client, as the revisions of 2025 do. */
export function askByRequest(request: Request, work: Work): Promise<CallToolResult> {
  // A question that outlives its cell is withdrawn.
  const ended = new AbortController();
  const options = { signal: ended.signal, timeout: APPROVAL_TIMEOUT_MS };
  const onApproval = (call: ToolCall) =>
    request
      .send({ method: 'elicitation/create', params: formFor(call) }, options)
      .then(decisionOf, (error: unknown) => ({
        approved: false,
        reason: `the user could not be asked (${messageOf(error)})`,
      }));
  return work({ signal: request.signal, onApproval }).finally(() => ended.abort());
}

/**
 * From revision 2026-07-28 on, a server cannot send a request. It answers a call with its
 * questions, and the client repeats the call with the answers. The cell waits meanwhile.
 */
export class RoundTrips {
  readonly #parked = new Map<string, { exchange: Exchange; expiry: { cancel(): void } }>();

  /** Begins `work`, or goes on with the call that this request repeats. */
  async serve(request: Request, work: Work): Promise<CallToolResult | InputRequiredResult> {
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

interface Question {
  call: ToolCall;
  decide(decision: Decision): void;
}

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
