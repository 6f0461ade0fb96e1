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
type Reply = CallToolResult | InputRequiredResult;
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

/** The calls that wait for answers, by the `requestState` that was sent with their questions. */
const waiting = new Map<string, (repeated: Request) => Promise<Reply>>();

/**
 * From revision 2026-07-28 on, a server cannot send a request. It answers a call with its
 * questions, and the client repeats the call with the answers. The cell waits meanwhile. This
 * begins `work`, or goes on with the call that the request repeats.
 */
export async function askByRoundTrip(request: Request, work: Work): Promise<Reply> {
  const state = request.requestState<string>();
  if (state !== undefined) {
    const late = 'Approval came too late, so the code was stopped. Run it again.';
    return waiting.get(state)?.(request) ?? failure(late);
  }

  const stop = new AbortController();
  const unasked: { call: ToolCall; decide(decision: Decision): void }[] = [];
  let onQuestion = () => {};
  const onApproval = (call: ToolCall) =>
    new Promise<Decision>((decide) => {
      unasked.push({ call, decide });
      onQuestion();
    });
  const working = work({ signal: stop.signal, onApproval });

  async function resultOrQuestions({ signal }: Request): Promise<Reply> {
    const watcher = whenAborted(signal, () => stop.abort());
    const hasQuestions = new Promise<void>((resolve) => {
      onQuestion = () => void after(GATHER_MS, resolve);
      if (unasked.length > 0) onQuestion();
    });
    const result = await Promise.race([working, hasQuestions]).finally(watcher.cancel);
    if (result) return result;

    const asked = unasked.splice(0);
    // It says nothing, cannot be guessed, and is good once.
    const requestState = randomUUID();
    const expiry = after(APPROVAL_TIMEOUT_MS, () => waiting.delete(requestState) && stop.abort());
    waiting.set(requestState, (repeated) => {
      waiting.delete(requestState);
      expiry.cancel();
      for (const { call, decide } of asked) decide(decisionOf(repeated.inputResponses?.[call.id]));
      return resultOrQuestions(repeated);
    });
    const forms = asked.map(({ call }) => [call.id, inputRequired.elicit(formFor(call))]);
    return inputRequired({ requestState, inputRequests: Object.fromEntries(forms) });
  }
  return resultOrQuestions(request);
}
