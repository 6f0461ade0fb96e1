/** The page's calls to the API, and the token that they carry. */

const API = new URL('../v1/', import.meta.url);
const TOKEN_KEY = `codewright token ${API.pathname}`;

/**
 * Fires `refused` when the server wants another token, and `changed` when its runs have changed.
 */
export const news = new EventTarget();

/** A request failed. With a status of 0, the server was not reached. */
export class RequestError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Whether this tab has been given a token that was not refused. */
export const hasToken = (): boolean => sessionStorage.getItem(TOKEN_KEY) !== null;

/** It is kept until the tab is closed. */
export const setToken = (token: string): void => sessionStorage.setItem(TOKEN_KEY, token);

/** A tag that keeps each value to one segment of a path, or one value of a query. */
export function path(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** Throws unless it succeeds. */
export async function request(to: string, init: RequestInit = {}): Promise<Response> {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}` };
  const response = await fetch(new URL(to, API), { ...init, headers }).catch(() => {
    throw new RequestError(0, 'The server cannot be reached. Check that it is still running.');
  });
  if (response.ok) return response;

  if (response.status === 401) {
    sessionStorage.removeItem(TOKEN_KEY);
    news.dispatchEvent(new Event('refused'));
  }
  const body = await response.json().catch(() => undefined);
  throw new RequestError(
    response.status,
    body?.error?.message ?? `The server said ${response.status}.`,
  );
}

/** Values stay in the value encoding. */
export async function get<Reply>(from: string): Promise<Reply> {
  return (await request(from)).json();
}

/** A request that changes something. */
export async function send<Reply = void>(
  to: string,
  given: object = {},
  method = 'POST',
): Promise<Reply> {
  const body = given instanceof FormData ? given : JSON.stringify(given);
  const text = await (await request(to, { method, body })).text();
  news.dispatchEvent(new Event('changed'));
  return text && JSON.parse(text);
}
