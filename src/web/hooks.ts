import { useEffect, useState } from 'preact/hooks';
import { messageOf } from '../core/errors.js';
import { get, news } from './client.js';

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
  return { ...state, act };
}
