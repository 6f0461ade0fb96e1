/** The lists of threads. Each is fetched whole, so no thread can fall between two pages. */
import { MessageSquare, Workflow } from 'lucide-preact';
import type { ThreadHeading } from '../../server/threads.js';
import { type Address, setQuery } from '../address.js';
import { POLL_MS, path, useGet } from '../client.js';
import { formatTime } from '../format.js';
import { Await, Badge, Button, Empty, Heading, toneOf, wordsFor } from '../parts.js';
import { useCaller } from '../session.js';

const PAGE = 50;
const MAX_LISTED = 1000;
const RECENT = 20;

const FILTERS = {
  status: {
    '': 'Any status',
    paused: 'Needs approval',
    'queued,running': 'Working',
    'answered,completed': 'Done',
    'failed,step-limit,budget': 'Failed',
    interrupted: 'Stopped',
  },
  kind: { '': 'All kinds', agent: 'Conversations', workflow: 'Workflows' },
};

type Listed = { threads: ThreadHeading[] };

/** All threads, to search and filter. The address holds the choices. */
export function ThreadList({ address: { query } }: { address: Address }) {
  const limit = Math.min(MAX_LISTED, Number(query.get('limit')) || PAGE);
  const chosen = ['search', ...Object.keys(FILTERS)].flatMap((name) =>
    query.get(name)?.trim() ? [path`&${name}=${query.get(name) ?? ''}`] : [],
  );
  const from = `threads?limit=${limit}${chosen.join('')}`;
  const listed = useGet<Listed>(from, { everyMs: POLL_MS, keepsLast: true });
  const nothing =
    chosen.length > 0 ? (
      <Empty title="Nothing matches">Try other words, or fewer filters.</Empty>
    ) : (
      <Empty title="Nothing here yet">
        <a href="#/">Ask a task</a>, and it will be kept here.
      </Empty>
    );

  return (
    <>
      <Heading>History</Heading>
      <search class="row filters">
        <input
          type="search"
          class="grow"
          aria-label="Search titles and messages"
          placeholder="Search titles and messages"
          maxLength={500}
          value={query.get('search') ?? ''}
          onInput={({ currentTarget }) => setQuery('search', currentTarget.value)}
        />
        {Object.entries(FILTERS).map(([name, choices]) => (
          <select
            key={name}
            aria-label={name === 'kind' ? 'Kind' : 'Status'}
            value={query.get(name) ?? ''}
            onChange={({ currentTarget }) => setQuery(name, currentTarget.value)}
          >
            {Object.entries(choices).map(([value, words]) => (
              <option key={value} value={value}>
                {words}
              </option>
            ))}
          </select>
        ))}
      </search>
      <Await on={listed}>
        {({ threads }) => (
          <>
            {threads.length === 0 && nothing}
            <ul class="list">
              {threads.map((thread) => (
                <Row key={thread.id} thread={thread} />
              ))}
            </ul>
            {threads.length === MAX_LISTED ? (
              <p class="quiet">These are the latest. Search to find older ones.</p>
            ) : (
              threads.length >= limit && (
                <Button onClick={() => setQuery('limit', limit + PAGE)}>Show older ones</Button>
              )
            )}
          </>
        )}
      </Await>
    </>
  );
}

function Row({ thread: { id, title, last } }: { thread: ThreadHeading }) {
  const { user, workflow, task, runId, error } = last;
  const Icon = workflow ? Workflow : MessageSquare;
  const latest = workflow ? task.slice(workflow.length) : runId !== id && task;
  const facts = [
    formatTime(last.updatedAt),
    user !== useCaller().user && user,
    error?.message ?? latest,
  ];
  return (
    <li>
      <a href={path`#/runs/${id}`}>
        <Icon />
        <span class="grow lines">
          <span class="line">{title}</span>
          <span class="line quiet">{facts.filter(Boolean).join(' · ')}</span>
        </span>
        <Badge status={last.status} />
      </a>
    </li>
  );
}

/** The latest few, for the side of the page. `current` is the id of any run in the one that is open. */
export function RecentThreads({ current }: { current: string | undefined }) {
  const { data } = useGet<Listed>(`threads?limit=${RECENT}`, { everyMs: POLL_MS });
  return (
    <nav class="recent" aria-label="Recent">
      {data?.threads.length ? <p class="quiet">Recent</p> : null}
      {data?.threads.map(({ id, title, last: { runId, status } }) => (
        <a
          key={id}
          href={path`#/runs/${id}`}
          aria-current={(id === current || runId === current) && 'page'}
        >
          <span class="line grow">{title}</span>
          {toneOf(status) !== 'good' && (
            <span
              class={`dot ${toneOf(status)}`}
              role="img"
              aria-label={wordsFor(status)}
              title={wordsFor(status)}
            />
          )}
        </a>
      ))}
    </nav>
  );
}
