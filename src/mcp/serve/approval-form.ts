/** How the client's user is asked to approve a call, and what counts as a yes. */
import * as z from 'zod';
import { clip } from '../../core/text.js';
import type { Decision, ToolCall } from '../../kernel/mediator.js';
import { toLiteral } from '../../tools/python-syntax.js';

/** The kernel serves nobody else meanwhile, so a question cannot stay open for ever. */
export const APPROVAL_TIMEOUT_MS = 5 * 60_000;

/** For a client without elicitation. */
export const CANNOT_ASK = {
  approved: false,
  reason: 'it needs approval, and this MCP client cannot ask its user',
};

const MAX_INPUT_CHARS = 10_000;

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
export function formFor({ tool, input }: ToolCall) {
  const approve = { type: 'boolean' as const, title: 'Allow this call', default: false };
  return {
    message: `The code wants to call ${tool} with ${clip(toLiteral(input), MAX_INPUT_CHARS)}`,
    requestedSchema: { type: 'object' as const, properties: { approve }, required: ['approve'] },
  };
}

/** Anything but a ticked box is a refusal. */
export function decisionOf(answer: unknown): Decision {
  return consent.safeParse(answer).success
    ? { approved: true }
    : { approved: false, reason: 'the user did not allow it' };
}
