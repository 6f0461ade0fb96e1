/** A thread's page, and the page that begins one. */
import { ChevronLeft, PanelRight, Pencil, Square, Trash2 } from 'lucide-preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { truncate } from '../../core/text.js';
import type { RunHeading } from '../../server/reports.js';
import type { ThreadReport } from '../../server/threads.js';
import { type Address, hasPlace, setQuery } from '../address.js';
import { POLL_MS, path, refresh, send, useAction, useGet } from '../client.js';
import { eraseDrafts } from '../drafts.js';
import { Action, Badge, Button, Heading, IconButton, Problem } from '../parts.js';
import type { RunFile } from '../results/files.js';
import { WorkflowRun } from '../workflow/run.js';
import { Composer } from './composer.js';
import { isUnderWay } from './live-run.js';
import { Panel, useContents } from './panel.js';
import { Turn } from './turn.js';

const EXAMPLE = 'Plot the monthly totals in sales.csv, and name the best month.';
const TURNS_AT_ONCE = 20;
const NEAR_END_PX = 8;
const LIVE_POLL_MS = 1000;
const NO_FILES: RunFile[] = [];
const PANEL_KEY = 'codewright panel';

const isOpen = (run: RunHeading) => isUnderWay(run) || run.status === 'paused';
const stop = (runs: RunHeading[]) =>
  // The last first, or one that is queued would begin.
  runs
    .filter(isOpen)
    .reduceRight<Promise<unknown>>(
      (earlier, { runId }) => earlier.then(() => send(path`runs/${runId}/cancel`)),
      Promise.resolve(),
    );

/** Asks for a first message. With `from` in the address, the conversation is a branch. */
export function NewThread({ address: { query } }: { address: Address }) {
  const [runId, step] = [query.get('from'), Number(query.get('step')) || undefined];
  return (
    <div class="opening">
      <Heading>{runId ? 'Branch off' : 'What should the agent do?'}</Heading>
      {runId ? (
        <Origin runId={runId} step={step} />
      ) : (
        <p class="quiet">
          It writes code, which runs in the sandbox with the files that you attach.
        </p>
      )}
      <Composer
        draft={runId ? `branch ${runId} ${step}` : 'new'}
        label="Task"
        placeholder={runId ? 'What should happen from there?' : EXAMPLE}
        from={runId ? { runId, step } : undefined}
      />
    </div>
  );
}

function Origin({ runId, step }: { runId: string; step: number | undefined }) {
  const { data, error } = useGet<ThreadReport>(path`threads/${runId}`);
  const task = data?.turns.find((turn) => turn.runId === runId)?.task ?? data?.title;
  if (!task) return <Problem error={error?.message} />;
  return (
    <p class="quiet">
      A new conversation begins with the messages, variables and files as they were after{' '}
      {step ? `step ${step} of` : 'the answer to'}{' '}
      <a href={path`#/runs/${runId}`}>{truncate(task, 120)}</a>
    </p>
  );
}

/** The conversation or the workflow run that the run `id` is part of. */
export function ThreadPage({ id, address }: { id: string; address: Address }) {
  const [isLive, setLive] = useState(false);
  const everyMs = isLive ? LIVE_POLL_MS : POLL_MS;
  const { data: thread, error, reload } = useGet<ThreadReport>(path`threads/${id}`, { everyMs });
  useEffect(() => setLive(thread?.turns.some(isUnderWay) ?? false), [thread]);
  // So that the list beside it says the same.
  useEffect(() => void (thread && refresh('threads?')), [thread?.turns.at(-1)?.status]);
  const hasRoom = matchMedia('(width >= 1180px)').matches;
  const [showsPanel, setShowsPanel] = useState(
    hasRoom && localStorage.getItem(PANEL_KEY) !== 'false',
  );

  const problem = (
    <Problem error={error?.message} onRetry={error?.status === 404 ? undefined : reload} />
  );
  const last = thread?.turns.at(-1);
  if (!thread || !last) {
    return (
      <div class="page">
        {error && <Heading>{error.status === 404 ? 'Not found' : 'Not loaded'}</Heading>}
        {problem}
      </div>
    );
  }

  function togglePanel(): void {
    if (hasRoom) localStorage.setItem(PANEL_KEY, String(!showsPanel));
    setShowsPanel(!showsPanel);
  }
  const hasPanel = showsPanel && !last.workflow;
  return (
    <div class={hasPanel ? 'thread with-panel' : 'thread'}>
      <header class="bar">
        <a class="action" href="#/runs" aria-label="Back to the history">
          <ChevronLeft />
        </a>
        <Title thread={thread} last={last} />
        {last.workflow && isOpen(last) && <StopButton thread={thread} />}
        {!last.workflow && (
          <IconButton
            label="Files and variables"
            icon={PanelRight}
            aria-pressed={showsPanel}
            onClick={togglePanel}
          />
        )}
        {problem}
      </header>
      {last.workflow ? (
        <WorkflowRun run={last} />
      ) : (
        <Conversation thread={thread} address={address} />
      )}
      {hasPanel && <Panel thread={thread} />}
    </div>
  );
}

/** Its name and status, and the buttons that rename and delete it. */
function Title({ thread, last }: { thread: ThreadReport; last: RunHeading }) {
  const { id, title, conversation } = thread;
  const [isRenaming, setRenaming] = useState(false);
  const { act, submit, isBusy, error } = useAction();
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    field.current?.focus();
    field.current?.select();
  }, [isRenaming]);

  async function rename(fields: FormData): Promise<void> {
    const given = String(fields.get('title')).trim();
    if (given && given !== title)
      await send(path`threads/${id}`, { title: given }, { method: 'PATCH' });
    setRenaming(false);
  }
  async function remove(): Promise<void> {
    const what = conversation === undefined ? 'run' : 'conversation';
    const warning = 'Its files go too, and any branch of it loses the messages that it shares.';
    if (!confirm(`Delete this ${what} for good? ${last.workflow ? '' : warning}`)) return;
    await stop(thread.turns.filter((turn) => turn.conversation === conversation));
    const target =
      conversation === undefined ? path`runs/${id}` : path`conversations/${conversation}`;
    await send(target, {}, { method: 'DELETE' });
    await eraseDrafts(`${conversation ?? id} `);
    location.replace('#/runs');
  }

  if (isRenaming) {
    return (
      <form class="row grow" onSubmit={submit(rename)}>
        <input
          ref={field}
          name="title"
          class="grow"
          aria-label="Title"
          maxLength={200}
          defaultValue={title.slice(0, 200)}
          onKeyDown={({ key }) => key === 'Escape' && setRenaming(false)}
        />
        <button type="submit" class="primary">
          Save
        </button>
        <Button onClick={() => setRenaming(false)}>Cancel</Button>
        <Problem error={error} />
      </form>
    );
  }
  return (
    <>
      <Heading>{title}</Heading>
      <span role="status">
        <Badge status={last.status} />
      </span>
      <IconButton label="Rename" icon={Pencil} onClick={() => setRenaming(true)} />
      <IconButton label="Delete" icon={Trash2} aria-disabled={isBusy} onClick={() => act(remove)} />
      <Problem error={error} />
    </>
  );
}

function StopButton({ thread }: { thread: ThreadReport }) {
  return (
    <Action work={() => stop(thread.turns)}>
      <Square /> Stop
    </Action>
  );
}

/** Only the latest turns are drawn and fetched, until the reader asks for more. */
function Conversation({ thread, address }: { thread: ThreadReport; address: Address }) {
  const { id, turns, conversation } = thread;
  const goToEnd = useFollowing(address);
  const { data: contents } = useContents(thread);
  const earlier = Number(address.query.get('earlier')) || 0;
  // New turns push none out, but an edit may leave fewer than there were.
  const [countAtFirst] = useState(turns.length);
  const first = Math.max(0, Math.min(countAtFirst, turns.length) - TURNS_AT_ONCE - earlier);
  const isAtRest = !turns.some((turn) => isOpen(turn) && !turn.step);

  return (
    <div class="conversation">
      <div class="turns">
        {first > 0 && (
          <Button class="earlier" onClick={() => setQuery('earlier', earlier + TURNS_AT_ONCE)}>
            Show earlier messages ({first})
          </Button>
        )}
        {turns.slice(first).map((run) => (
          <Turn
            key={run.runId}
            run={run}
            conversation={conversation}
            isLast={run === turns.at(-1)}
            isAtRest={isAtRest}
            known={contents?.files ?? NO_FILES}
          />
        ))}
      </div>
      <Composer
        draft={conversation ?? id}
        label="Follow-up"
        placeholder={
          turns.at(-1)?.status === 'paused'
            ? 'Decide on the calls above, or stop, to go on'
            : `Ask a follow-up${conversation === undefined ? ', in a new conversation' : ''}…`
        }
        conversation={conversation}
        // A run that is in no conversation becomes the start of one.
        from={conversation === undefined ? { runId: id } : undefined}
        isBlocked={!isAtRest}
        onSent={goToEnd}
      >
        {!isAtRest && <StopButton thread={thread} />}
      </Composer>
    </div>
  );
}

/** Keeps the page's end in view as it grows, until the reader turns to something else. Gives the way back. */
function useFollowing(address: Address): () => void {
  const follows = useRef(!hasPlace(address));
  const goToEnd = () => {
    follows.current = true;
    scrollTo({ top: document.documentElement.scrollHeight });
  };

  useEffect(() => {
    const left = new AbortController();
    const { signal } = left;
    let top = scrollY;
    const onScroll = () => {
      const isAtEnd = scrollY + innerHeight >= document.documentElement.scrollHeight - NEAR_END_PX;
      follows.current = isAtEnd || (follows.current && scrollY >= top);
      top = scrollY;
    };
    const onClick = ({ target }: MouseEvent) => {
      const opens =
        target instanceof Element && target.closest('summary, .earlier, .message, .table');
      if (opens) follows.current = false;
    };
    addEventListener('scroll', onScroll, { signal });
    addEventListener('click', onClick, { signal, capture: true });

    // The page holds still while somebody may be aiming at Approve.
    const observer = new ResizeObserver(
      () => follows.current && !document.querySelector('[data-awaits-click]') && goToEnd(),
    );
    observer.observe(document.body);
    return () => {
      left.abort();
      observer.disconnect();
    };
  }, []);
  return goToEnd;
}
