/** The page's calls to the API, and the token that they carry. */
import type { TargetedSubmitEvent } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { messageOf } from '../core/errors.js';

const API = new URL('../v1/', import.meta.url);
const TOKEN_KEY = `codewright token ${API.pathname}`;

/** Fires `refused` when the server wants another token, and `changed` when runs have changed. */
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
  const message = body?.error?.message ?? `The server said ${response.status}.`;
  throw new RequestError(response.status, message);
}

/** Values stay in the value encoding. */
export async function get<Reply>(from: string): Promise<Reply> {
  return (await request(from)).json();
}

/** A request that changes something. */
export async function send<Reply>(to: string, given: object = {}, method = 'POST'): Promise<Reply> {
  const body = given instanceof FormData ? given : JSON.stringify(given);
  const text = await (await request(to, { method, body })).text();
  news.dispatchEvent(new Event('changed'));
  return text && JSON.parse(text);
}

/** Starts a run, and goes to its page. */
export async function startRun(at: string, given: object): Promise<void> {
  const { runId } = await send<{ runId: string }>(at, given);
  location.hash = path`/runs/${runId}`;
}

/** What a request has given so far. */
export interface Loaded<Data> {
  data?: Data;
  error?: string;
  reload(): void;
}

/** Fetches JSON, and again when this page changes something, or each `everyMs` while it is seen. */
export function useGet<Data>(from: string, everyMs?: number): Loaded<Data> {
  const [state, setState] = useState<{ from: string; data?: Data; error?: string }>({ from });
  const [round, setRound] = useState(0);
  const reload = () => setRound((count) => count + 1);

  useEffect(() => {
    let isWanted = true;
    get<Data>(from).then(
      (data) => isWanted && setState({ from, data }),
      (error) =>
        isWanted &&
        setState((old) => ({ ...(old.from === from && old), from, error: messageOf(error) })),
    );
    const timer = everyMs && setInterval(() => document.hidden || reload(), everyMs);
    news.addEventListener('changed', reload);
    return () => {
      isWanted = false;
      clearInterval(timer);
      news.removeEventListener('changed', reload);
    };
  }, [from, round]);
  return { ...(state.from === from && state), reload };
}

/** Something that a user sets off, which may take a while and fail. */
export function useAction() {
  const [state, setState] = useState<{ isBusy: boolean; error?: string }>({ isBusy: false });
  async function act(work: () => Promise<unknown>): Promise<void> {
    if (state.isBusy) return;
    setState({ isBusy: true });
    const error = await work().then(() => undefined, messageOf);
    setState({ isBusy: false, error });
  }

  /** A form's `onSubmit`, which does `work` with its fields. */
  const submit =
    (work: (fields: FormData) => Promise<unknown>) =>
    (event: TargetedSubmitEvent<HTMLFormElement>) => {
      event.preventDefault();
      void act(() => work(new FormData(event.currentTarget)));
    };
  return { ...state, act, submit };
}
