/** What a cell has asked of the host: tool calls and file transfers. */
const pending = new Map<number, { resolve(value: unknown): void; reject(message: string): void }>();
let lastId = 0;

/** Sends a request. `failure` is made by the caller, so that its stack has the calling line. */
export function request(send: (id: number) => void, failure: Error): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const id = ++lastId;
    send(id);
    pending.set(id, { resolve, reject: (message) => reject(Object.assign(failure, { message })) });
  });
}

/** Takes a reply. One to a cell that has ended is ignored. */
export function settleRequest(id: number, reply: { value: unknown } | { error: string }): void {
  const waiting = pending.get(id);
  pending.delete(id);
  if ('error' in reply) waiting?.reject(reply.error);
  else waiting?.resolve(reply.value);
}

/** Whether a reply is still to come. */
export function hasRequests(): boolean {
  return pending.size > 0;
}

/** Forgets the requests of a cell that ended early. */
export function dropRequests(): void {
  pending.clear();
}
