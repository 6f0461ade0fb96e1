/** What a user has typed or attached and not yet sent, and sending that just once. */
import { createStore, del, entries, set } from 'idb-keyval';
import { useState } from 'preact/hooks';
import type { RunHeading } from '../server/reports.js';
import { API, RequestError, send } from './client.js';

const RETRY_MS = 500;

const store = createStore('codewright', 'drafts');
const drafts = new Map<string, unknown>();
/** The names of those that were changed in this tab. */
const changed = new Set<string>();
let owner = '';

// Another tab may have written over them meanwhile.
addEventListener('focus', () => {
  for (const name of changed) if (drafts.has(name)) void keep(name, drafts.get(name));
});

/** Loads a user's drafts. Where the browser keeps none, they last as long as the page. */
export async function openDrafts(user: string | undefined): Promise<void> {
  owner = `${JSON.stringify([API.pathname, user])} `;
  drafts.clear();
  changed.clear();
  for (const [key, value] of await entries<string>(store).catch(() => [])) {
    if (key.startsWith(owner)) drafts.set(key.slice(owner.length), value);
  }
}

/** Erases those of the user's drafts whose names begin so. */
export async function eraseDrafts(start = ''): Promise<void> {
  const names = [...drafts.keys()].filter((name) => name.startsWith(start));
  await Promise.all(names.map((name) => keep(name, undefined)));
}

function keep(name: string, value: unknown): Promise<void> {
  if (value === undefined) drafts.delete(name);
  else drafts.set(name, value);
  changed.add(name);
  const key = owner + name;
  return (value === undefined ? del(key, store) : set(key, value, store)).catch(() => {});
}

/** Like `useState`, but the value outlasts the page. */
export function useDraft<Value>(name: string) {
  const [, redraw] = useState({});
  const change = (value: Value | undefined) => {
    void keep(name, value);
    redraw({});
  };
  // Only this hook writes under that name.
  return [drafts.get(name) as Value | undefined, change] as const;
}

/**
 * Starts runs from a draft. Until a reply has come, the same content goes with the same key, even
 * after a reload. So trying again finds the run, if the first try began one.
 */
export function useStarter(draft: string) {
  const [unanswered, setUnanswered] = useDraft<{ key: string; content: string }>(
    `${draft} request`,
  );

  async function start(at: string, content: unknown, bodyOf: (key: string) => object) {
    const text = JSON.stringify(content);
    const key = unanswered?.content === text ? unanswered.key : newKey();
    setUnanswered({ key, content: text });

    const tryOnce = () =>
      send<RunHeading>(at, bodyOf(key), { headers: { 'Idempotency-Key': key } });
    const run = await tryOnce().catch(async (error: unknown) => {
      if (!(error instanceof RequestError) || error.status !== 0) throw error;
      await new Promise((wake) => setTimeout(wake, RETRY_MS));
      return tryOnce();
    });
    setUnanswered(undefined);
    return run;
  }

  /** Whether this very content has been sent, and may have begun a run. */
  const wasSent = (content: unknown) => unanswered?.content === JSON.stringify(content);
  return { start, wasSent };
}

// `randomUUID` is missing from a page that has no TLS.
function newKey(): string {
  return [...crypto.getRandomValues(new BigUint64Array(2))].map((n) => n.toString(36)).join('');
}
