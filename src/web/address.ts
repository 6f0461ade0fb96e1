/** The page's address, and the reader's place on each page that Back leads to. */
import { useLayoutEffect, useState } from 'preact/hooks';
import { setToken } from './client.js';

/** What follows the `#`, as in `/runs/ID?earlier=20`. */
export interface Address {
  section: string;
  name?: string | undefined;
  query: URLSearchParams;
  /** Stands for its entry in the history. */
  visit: number;
}

/** How far each visit had been scrolled. */
const places = new Map<number, number>();
const CHANGED = 'addresschange';

/** Also takes a token out of the address, so that it is not copied or kept in the history. */
function readAddress(): Address {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  const visit = history.state?.visit ?? Math.random();
  history.replaceState({ visit }, '', token ? '#/' : undefined);
  if (token) setToken(token);

  const [, pathname = '', query] = /^#?([^?]*)\??(.*)/s.exec(location.hash) ?? [];
  try {
    const [, section = '', name] = pathname.split('/').map(decodeURIComponent);
    return { section, name, query: new URLSearchParams(query), visit };
  } catch {
    return { section: 'unknown', query: new URLSearchParams(), visit };
  }
}

/** The address as it changes. Only the page's root may use this. */
export function useAddress(): Address {
  const [address, setAddress] = useState(readAddress);
  useLayoutEffect(() => {
    history.scrollRestoration = 'manual';
    for (const type of ['hashchange', CHANGED]) {
      addEventListener(type, () => setAddress(readAddress()));
    }
  }, []);
  useLayoutEffect(() => {
    const { visit } = address;
    // The scroll that a new page causes is not the last one's.
    const note = () => history.state?.visit === visit && places.set(visit, scrollY);
    scrollTo({ top: places.get(visit) ?? 0 });
    addEventListener('scroll', note);
    return () => removeEventListener('scroll', note);
  }, [address.visit]);
  return address;
}

/** Whether the reader has come back to this page, and so to a place on it. */
export function hasPlace({ visit }: Address): boolean {
  return places.has(visit);
}

/** Changes the query in place, so that Back returns to it. An empty value is taken out. */
export function setQuery(name: string, value: string | number): void {
  const { query } = readAddress();
  if (value) query.set(name, String(value));
  else query.delete(name);
  const [pathname] = location.hash.split('?');
  history.replaceState(history.state, '', `${pathname}${query.size > 0 ? `?${query}` : ''}`);
  dispatchEvent(new Event(CHANGED));
}
