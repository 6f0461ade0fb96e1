/** Lets a listener to `tool-call` choose the async context that the tool then runs in. */

/** Calls `work`, and gives or throws what that does. */
export type Scope = <Result>(work: () => Result) => Result;

/** By call id. Whoever adds one removes it. */
export const callScopes = new Map<string, Scope>();

/** A call arrives on the kernel's stream, whose context may be that of an earlier run. */
export function inScopeOf<Result>(callId: string, work: () => Result): Result {
  const scope = callScopes.get(callId);
  return scope ? scope(work) : work();
}
