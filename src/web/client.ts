/** The page's calls to the API, and the token that they carry. */
import { keepPreviousData, QueryClient, useQuery } from '@tanstack/preact-query';
import type { TargetedSubmitEvent } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { messageOf } from '../core/errors.js';

/** Where the API is, wherever the server has been mounted. */
export const API = new URL('../v1/', import.meta.url);

/** How often what others may change is looked at, while the tab is seen. */
export const POLL_MS = 2000;

const TOKEN_KEY = `codewright token ${API.pathname}`;

/** The API's own words for these name its routes and options. */
const IN_PLAIN_WORDS: Record<string, string> = {
  'run-not-found': 'This is not here. It may have been deleted, or be somebody else’s.',
  'run-busy': 'It is still at work. Stop it first, or wait for it.',
  'approval-not-found': 'This call no longer waits. It may have been decided in another tab.',
  'step-not-found': 'That step did not finish, so nothing can go on from it.',
  'state-gone': 'The variables and files of that moment are no longer kept. Choose a later one.',
  'file-not-found': 'This file was not kept.',
};

/** What has been fetched, which all of the page shares. */
export const queries = new QueryClient({
  // The browser may think that it is offline, and yet reach a server on this machine.
  defaultOptions: { queries: { retry: false, networkMode: 'always' } },
});

/** One part of a workflow's input, and what is wrong with it. */
export interface Issue {
  path: string[];
  message: string;
}

/** A request failed. With a status of 0, no reply came. */
export class RequestError extends Error {
  readonly status: number;
  readonly issues: Issue[];

  constructor(status: number, message: string, issues: Issue[] = []) {
    super(message);
    this.status = status;
    this.issues = issues;
  }
}

/** A server whose users have cookies needs none. */
export const getToken = (): string | null => sessionStorage.getItem(TOKEN_KEY);

/** It is kept until the tab is closed. All that was fetched without it is dropped. */
export function setToken(token: string | null): void {
  if (token === null) sessionStorage.removeItem(TOKEN_KEY);
  else sessionStorage.setItem(TOKEN_KEY, token);
  void queries.resetQueries();
}

/** A tag that keeps each value to one segment of a path, or one value of a query. */
export function path(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** Gives a reply's body, once all of it has come. Throws a {@link RequestError} for a refusal. */
export async function request(
  to: string,
  init: RequestInit & { headers?: Record<string, string> } = {},
): Promise<Blob> {
  const token = getToken();
  const headers = { ...init.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const lose = (): never => {
    throw new RequestError(0, 'The server cannot be reached. Check that it is still running.');
  };
  const response = await fetch(new URL(to, API), { ...init, headers }).catch(lose);
  if (response.ok) return response.blob().catch(lose);

  if (response.status === 401 && to !== 'me') void refresh('me');
  const { code, message, issues } = (await response.json().catch(() => undefined))?.error ?? {};
  const words = IN_PLAIN_WORDS[code] ?? message ?? `The server said ${response.status}.`;
  throw new RequestError(response.status, words, issues);
}

/** Values stay in the value encoding. */
export async function get<Reply>(from: string): Promise<Reply> {
  return JSON.parse(await (await request(from)).text());
}

/** A request that changes something. When it settles, the page shows what came of that. */
export async function send<Reply>(
  to: string,
  given: object = {},
  { method = 'POST', headers = {} } = {},
): Promise<Reply> {
  const body = given instanceof FormData ? given : JSON.stringify(given);
  const reply = await request(to, { method, headers, body }).finally(() => void refresh());
  return JSON.parse((await reply.text()) || 'null');
}

/** Fetches again all that is shown and may have changed, or as much of it as has a path that begins so. */
export function refresh(start = ''): Promise<void> {
  return queries.invalidateQueries({
    queryKey: ['live'],
    predicate: ({ queryKey: [, from] }) => String(from).startsWith(start),
  });
}

/** What a request has given so far. */
export interface Loaded<Data> {
  data?: Data | undefined;
  error?: RequestError | undefined;
  reload(): void;
}

interface GetOptions {
  /** It is also fetched this often, while the tab is seen. */
  everyMs?: number | false;
  /** It is fetched once for each value of this, and at no other time. */
  asOf?: string;
  /** What was last given stays until there is something new. */
  keepsLast?: boolean;
}

/** Fetches JSON, and by default again whenever this page changes something. */
export function useGet<Data>(from: string, options: GetOptions = {}): Loaded<Data> {
  const { everyMs = false, asOf, keepsLast } = options;
  const { data, error, refetch } = useQuery<Data, RequestError>({
    queryKey: asOf === undefined ? ['live', from] : ['fixed', from, asOf],
    queryFn: () => get<Data>(from),
    refetchInterval: everyMs,
    staleTime: asOf === undefined ? 0 : Number.POSITIVE_INFINITY,
    placeholderData: keepsLast ? keepPreviousData : undefined,
  });
  const isGone = error?.status === 404 || error?.status === 401;
  return { data: isGone ? undefined : data, error: error ?? undefined, reload: () => refetch() };
}

/** Something that a user sets off, which may take a while and fail. */
export function useAction() {
  const [state, setState] = useState<{ isBusy: boolean; error?: string }>({ isBusy: false });
  // A second click may come before the page has been drawn again.
  const isBusy = useRef(false);

  async function act(work: () => Promise<unknown>): Promise<void> {
    if (isBusy.current) return;
    isBusy.current = true;
    setState({ isBusy: true });
    const error = await work().then(() => undefined, messageOf);
    isBusy.current = false;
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
