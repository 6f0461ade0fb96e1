import { useState } from 'preact/hooks';
import type { RunHeading } from '../../server/reports.js';
import { path, useGet } from '../client.js';
import { formatTime } from '../format.js';
import { Await, Badge, Button, Empty, toneOf } from '../parts.js';

const PAGE = 30;
const REFRESH_MS = 5000;

type Listed = { runs: RunHeading[] };

/** All runs, a page at a time. */
export function RunList({ before }: { before?: string }) {
  const [last, setLast] = useState<string>();
  const from = `runs?limit=${PAGE}${before ? path`&before=${before}` : ''}`;
  // Once a later page hangs from this one, new runs would push some out between the two.
  const listed = useGet<Listed>(from, last ? undefined : REFRESH_MS);
  return (
    <Await on={listed}>
      {({ runs }) => (
        <>
          {runs.length === 0 && !before && (
            <Empty title="No runs yet">
              <a href="#/">Ask a task</a>, and it will be kept here.
            </Empty>
          )}
          <ul class="list">
            {runs.map(({ runId, task, status, startedAt }) => (
              <li key={runId}>
                <a href={path`#/runs/${runId}`}>
                  <span class="line grow">{task}</span>
                  <span class="quiet wide-only">{formatTime(startedAt)}</span>
                  <Badge status={status} />
                </a>
              </li>
            ))}
          </ul>
          {last && <RunList before={last} />}
          {!last && runs.length === PAGE && (
            <Button onClick={() => setLast(runs.at(-1)?.runId)}>Show older runs</Button>
          )}
        </>
      )}
    </Await>
  );
}

/** The latest few, for the side of the page. */
export function RecentRuns({ current }: { current?: string }) {
  const { data } = useGet<Listed>('runs?limit=12', REFRESH_MS);
  if (!data?.runs.length) return null;
  return (
    <nav class="recent wide-only" aria-label="Recent runs">
      <p class="quiet">Recent</p>
      {data.runs.map(({ runId, task, workflow, status }) => (
        <a key={runId} href={path`#/runs/${runId}`} aria-current={runId === current && 'page'}>
          <span class={`dot ${toneOf(status)}`} role="img" aria-label={status} />
          <span class="line">{workflow ?? task}</span>
        </a>
      ))}
    </nav>
  );
}
