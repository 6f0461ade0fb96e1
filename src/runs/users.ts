/** What holds for the runs of a server's users. A run that has no user is its operator's. */
import { AsyncLocalStorage } from 'node:async_hooks';
import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { fieldOf } from '../core/unknown-values.js';
import { type Journal, recordsIn } from './journal.js';
import { type RunStorage, SPENDING_MS } from './storage.js';

/** The name in a memory of a user's conversation, which no other user's can have. */
export function conversationOf(user: string | undefined, name: string): string {
  return user === undefined ? name : `user:${encodeURIComponent(user)}:${name}`;
}

type Acting = { journal: Journal; context: unknown };

// Set within the run of a user who is no admin, and so within any run that its tools or phases begin.
const forGuest = new AsyncLocalStorage<true>();

/** Whether a run may change what all users share. */
export function isTrusted({ journal, context }: Acting): boolean {
  if (journal.user === undefined) return !isForGuest();
  return fieldOf(context, 'admin') === true;
}

/** Whether this is the work of a run that is not trusted. */
export function isForGuest(): boolean {
  return forGuest.getStore() === true;
}

/** Does a run's work so that no run which this begins is trusted more than it is. */
export function onBehalfOf<Result>(run: Acting, work: () => Result): Result {
  return isTrusted(run) ? work() : forGuest.run(true, work);
}

/** Throws once a user has used their tokens. */
export async function checkTokens(
  storage: RunStorage,
  user: string,
  perDay: number,
): Promise<void> {
  if ((await storage.tokensUsed(user, new Date(Date.now() - SPENDING_MS))) < perDay) return;
  const message = `You have used the ${perDay} tokens that a user may use in 24 hours. Try again later. A run that this has stopped can then be resumed.`;
  throw new CodewrightError('tokens-spent', message);
}

/** Like {@link checkTokens}, by the limit that an outermost run was last queued with. */
export async function checkAllowance(
  { reader, storage, user }: Journal,
  runId: string,
): Promise<void> {
  if (!storage || user === undefined) return;
  const perDay = recordsIn(reader, runId, 'allowance', z.number().nullable()).at(-1);
  if (typeof perDay === 'number') await checkTokens(storage, user, perDay);
}
