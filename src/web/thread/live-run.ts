/** A run's events, fed to the one reducer as they come. */
import { createParser } from 'eventsource-parser';
import { useEffect, useState } from 'preact/hooks';
import { messageOf } from '../../core/errors.js';
import type { RunEvent } from '../../runs/events.js';
import { RunState } from '../../runs/run-state.js';
import type { RunHeading } from '../../server/reports.js';
import { API, getToken, POLL_MS, path, refresh, request } from '../client.js';

/** The values in its `state` are still in the value encoding. */
interface LiveRun {
  state: RunState;
  /** How the run stood when all its events had last been read. */
  readAs?: string;
  error?: string | undefined;
}

const MAX_REMEMBERED = 300;
const WITHOUT_SOCKET_MS = 500;
const SOCKET_RETRY_MS = 20_000;

/** So that Back shows a thread at once. The one that was used longest ago is first. */
const remembered = new Map<string, LiveRun>();
let socketFailedAt = Number.NEGATIVE_INFINITY;

/** Whether more events are to come by themselves. */
export const isUnderWay = ({ status }: RunHeading): boolean =>
  status === 'queued' || status === 'running';

/** Follows a run, for as long as its heading says that it is under way or has changed. */
export function useLiveRun(heading: RunHeading): LiveRun & { isLoaded: boolean } {
  const { runId, updatedAt } = heading;
  const [run] = useState(() => recall(runId));
  const [, redraw] = useState({});
  const standing = isUnderWay(heading) ? undefined : `${heading.status} ${updatedAt}`;

  useEffect(() => {
    if (standing && run.readAs === standing) return;
    const left = new AbortController();
    let isDue = false;
    const show = () => {
      if (isDue) return;
      isDue = true;
      requestAnimationFrame(() => {
        isDue = false;
        redraw({});
      });
    };
    void follow({ runId, run, standing, show, signal: left.signal });
    return () => left.abort();
  }, [standing]);
  return { ...run, isLoaded: !standing || run.readAs === standing };
}

function recall(runId: string): LiveRun {
  const run = remembered.get(runId) ?? { state: new RunState() };
  remembered.delete(runId);
  remembered.set(runId, run);
  const [oldest] = remembered.keys();
  if (oldest && remembered.size > MAX_REMEMBERED) remembered.delete(oldest);
  return run;
}

interface Following {
  runId: string;
  run: LiveRun;
  /** Undefined while it is under way. */
  standing: string | undefined;
  show(): void;
  signal: AbortSignal;
}

/**
 * A browser has six connections to a server for all its tabs, so no request here ever waits for
 * events. A WebSocket does not count among those. Where there is none, the server is asked often.
 */
async function follow({ runId, run, standing, show, signal }: Following): Promise<void> {
  const seen = () => run.state.last?.seq ?? 0;
  const add = (event: RunEvent) => {
    if (event.seq > seen()) run.state.add(event);
    show();
  };

  while (!signal.aborted) {
    try {
      const from = path`runs/${runId}/events?after=${seen()}&wait=false`;
      const text = await (await request(from, { signal })).text();
      createParser({ onEvent: ({ data }) => add(JSON.parse(data)) }).feed(text);
      Object.assign(run, { readAs: standing, error: undefined });
    } catch (error) {
      if (!signal.aborted) run.error = messageOf(error);
    }
    show();
    if (standing && !run.error) return;

    if (!standing && !run.error && performance.now() - socketFailedAt > SOCKET_RETRY_MS) {
      const hasEnded = await listen(runId, seen(), add, signal);
      if (hasEnded) await refresh();
      else if (!signal.aborted) socketFailedAt = performance.now();
    }
    await new Promise((wake) => setTimeout(wake, run.error ? POLL_MS : WITHOUT_SOCKET_MS));
  }
}

/** Gives true once the run has ended or paused, and false if the socket closes first. */
function listen(runId: string, after: number, add: (event: RunEvent) => void, signal: AbortSignal) {
  if (signal.aborted) return Promise.resolve(false);
  const token = getToken();
  const encoded =
    token && btoa(token).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
  const protocols = ['codewright.v1', ...(encoded ? [`bearer.${encoded}`] : [])];
  const socket = new WebSocket(new URL('ws', API).href.replace(/^http/, 'ws'), protocols);
  const close = () => socket.close();
  signal.addEventListener('abort', close);

  return new Promise<boolean>((resolve) => {
    socket.onopen = () => socket.send(JSON.stringify({ type: 'subscribe', runId, after }));
    socket.onclose = () => resolve(false);
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.type === 'event') add(message.event);
      else resolve(message.type === 'end');
    };
  }).finally(() => {
    signal.removeEventListener('abort', close);
    close();
  });
}
