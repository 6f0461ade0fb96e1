import { EventSourceParserStream } from 'eventsource-parser/stream';
import { useEffect, useState } from 'preact/hooks';
import { messageOf } from '../../core/errors.js';
import { isResumable, RunState } from '../../runs/run-state.js';
import type { RunReport } from '../../server/reports.js';
import { get, news, path, RequestError, request } from '../client.js';

const RETRY_MS = 2000;

/** A run as it stands. The values in its `state` are still in the value encoding. */
type LiveRun = { report?: RunReport; state: RunState; error?: string };

/** Whether more events are to come by themselves. */
export const isUnderWay = ({ status }: RunReport): boolean =>
  status === 'queued' || status === 'running';

/** Follows a run: through pauses, resumes from elsewhere, and restarts of the server. */
export function useRun(runId: string): LiveRun {
  const [run, setRun] = useState<LiveRun>(() => ({ state: new RunState() }));
  useEffect(() => {
    const left = new AbortController();
    void follow(runId, run, () => left.signal.aborted || setRun({ ...run }), left.signal);
    return () => left.abort();
  }, []);
  return run;
}

async function follow(runId: string, run: LiveRun, show: () => void, signal: AbortSignal) {
  let frame = 0;

  async function readEvents(): Promise<void> {
    const seen = run.state.last?.seq ?? 0;
    const { body } = await request(path`runs/${runId}/events?after=${seen}`, { signal });
    run.error = undefined;

    const reader = body
      ?.pipeThrough(new TextDecoderStream())
      .pipeThrough(new EventSourceParserStream())
      .getReader();
    for (let next = await reader?.read(); next?.value; next = await reader?.read()) {
      if (!next.value.id) continue;
      run.state.add(JSON.parse(next.value.data));
      if (run.report?.status === 'queued') run.report.status = 'running';
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(show);
    }
  }

  while (!signal.aborted) {
    try {
      const before = run.report;
      run.report = await get<RunReport>(path`runs/${runId}`);
      show();
      if (before && before.status !== run.report.status) news.dispatchEvent(new Event('changed'));
      if (isUnderWay(run.report) || run.error || run.report.updatedAt !== before?.updatedAt) {
        await readEvents();
      }
      if (isUnderWay(run.report)) continue;
      show();
      if (!isResumable(run.report)) return;
    } catch (error) {
      const status = error instanceof RequestError ? error.status : 0;
      run.error = status ? messageOf(error) : 'The server cannot be reached. Trying again…';
      show();
      if (status === 404 || status === 401) return;
    }
    await new Promise((wake) => {
      const timeout = AbortSignal.timeout(RETRY_MS);
      timeout.addEventListener('abort', wake);
      news.addEventListener('changed', wake, { signal: timeout });
    });
  }
}
