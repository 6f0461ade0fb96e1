/** One turn of a conversation: a message, and what the agent made of it. */
import { Check, Copy, GitBranch, Pencil } from 'lucide-preact';
import { type ComponentChild, Fragment } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { CallState, CellState, RunState } from '../../runs/run-state.js';
import type { ThreadReport } from '../../server/threads.js';
import { path, useAction, useGet } from '../client.js';
import { useDraft } from '../drafts.js';
import { formatCount, formatTime, formatValue } from '../format.js';
import { Fold, IconButton, Problem } from '../parts.js';
import { isRich, Shown } from '../results/display.js';
import { Files, fetchFile, isPage, isPicture, type RunFile, ShownFile } from '../results/files.js';
import { KnownFiles, Markdown, picturesIn } from '../results/markdown.js';
import { Value } from '../results/value.js';
import { Approvals } from './approval.js';
import { Composer } from './composer.js';
import { isUnderWay, useLiveRun } from './live-run.js';
import { Standing } from './standing.js';
import { agentOf, fileIn, itemsOf, proseOf, type Scope, Work } from './work.js';

const MAX_SAVED_PICTURES = 12;

interface TurnProps {
  run: ThreadReport['turns'][number];
  conversation: string | undefined;
  isLast: boolean;
  /** No turn of the thread is at work or waits for a decision. */
  isAtRest: boolean;
  /** The conversation's files, which an answer may name as well as its own. */
  known: RunFile[];
}

/** The answer comes with what was shown on the way to it. The code is folded below. */
export function Turn({ run, conversation, isLast, isAtRest, known }: TurnProps) {
  const { state, error, isLoaded } = useLiveRun(run);
  const { runId, step: lastStep } = run;
  const part = state.of(runId);
  const scope = part && { run, part, lastStep };
  const result = lastStep ? undefined : part?.result;
  const files = (result?.files ?? []).map(({ name, size }) => ({ name, size, runId }));
  const named = useMemo(() => [...files, ...known], [result, known]);
  const isAnswered = result?.status === 'answered';

  return (
    <article class="turn" aria-busy={!isLoaded}>
      <Message
        run={run}
        conversation={conversation}
        mayEdit={isAtRest && isLoaded}
        hasBegun={Boolean(part)}
      />
      <KnownFiles value={named}>
        {scope &&
          flowOf(
            scope,
            state,
            isAnswered && typeof result.answer === 'string' ? result.answer : '',
          )}
        {isAnswered && (
          <div class="answer">
            <Value value={result.answer} />
          </div>
        )}
      </KnownFiles>
      <Files files={files} />
      {lastStep ? (
        <p class="quiet">This conversation branches off here, after step {lastStep}.</p>
      ) : (
        isLoaded && <Standing run={run} state={state} mayResume={isLast} />
      )}
      <Problem error={!isUnderWay(run) && error} />
      {scope && <Footer scope={scope} />}
    </article>
  );
}

function Message(
  props: Pick<TurnProps, 'run' | 'conversation'> & { mayEdit: boolean; hasBegun: boolean },
) {
  const { run, conversation, mayEdit, hasBegun } = props;
  const { runId, task } = run;
  const { data } = useGet<{ names: string[] }>(path`runs/${runId}/attachments`, { asOf: '' });
  const attached: RunFile[] = data?.names.map((name) => ({ name, runId, cell: 0 })) ?? [];
  const draft = `${conversation ?? runId} edit ${runId}`;
  const [edited, setText] = useDraft<string>(`${draft} text`);
  const [, setFiles] = useDraft<File[]>(`${draft} files`);
  const { act, error } = useAction();
  const tools = useRef<HTMLDivElement>(null);

  async function edit(): Promise<void> {
    const files = attached.map(
      async (file) => new File([await fetchFile(file)], file.name, { lastModified: 0 }),
    );
    setFiles(await Promise.all(files));
    setText(task);
  }
  function close(): void {
    setText(undefined);
    requestAnimationFrame(() => tools.current?.querySelector('button')?.focus());
  }

  if (edited !== undefined && mayEdit) {
    return (
      <div class="editing">
        <Composer
          draft={draft}
          label="Edited message"
          conversation={conversation}
          from={hasBegun ? { runId, before: true } : undefined}
          onClose={close}
        />
        <p class="quiet">
          Running this takes back this message and all later ones, with their variables and files.
          Calls that were made are not undone.
        </p>
      </div>
    );
  }
  return (
    <header class="message">
      <div class="row" ref={tools}>
        {mayEdit && data && (
          <IconButton label="Edit this message" icon={Pencil} onClick={() => act(edit)} />
        )}
        <p
          class="bubble"
          tabIndex={task.length > 400 || task.split('\n').length > 8 ? 0 : undefined}
          title={formatTime(run.startedAt)}
        >
          {task.trim()}
        </p>
      </div>
      <Files files={attached} />
      <Problem error={error} />
    </header>
  );
}

/**
 * What the agent said, asked for and showed, in order. It only ever grows at its end, so nothing
 * moves under the pointer. The `answer` is shown apart, with any pictures that it takes in.
 */
function flowOf(scope: Scope, state: RunState, answer: string): ComponentChild[] {
  const { run, part, lastStep } = scope;
  const asked = [...state.calls.values()].filter(({ needsApproval }) => needsApproval);
  const inAnswer = picturesIn(answer, [...part.files.values()]);

  return itemsOf(scope).map((item, key) => {
    if (item.kind === 'part' && state.calls.get(item.origin.runId)?.isHandoff) {
      return (
        <Fragment key={key}>
          <p class="quiet">{agentOf(item) ?? 'Another agent'} takes over.</p>
          {flowOf({ run, part: item }, state, answer)}
        </Fragment>
      );
    }
    if (item.kind !== 'step') return null;
    // Words alone are the answer, or else the model was asked to try again.
    const isOver = part.result?.status === 'answered' || part.replies > item.number;
    if (item.reply && item.cells.length === 0 && isOver && item.number !== lastStep) return null;

    return (
      <Fragment key={key}>
        <Markdown text={proseOf(item)} />
        {item.cells.map((cell) => (
          <Fragment key={cell.number}>
            <Approvals
              calls={asked.filter((call) => cellOf(call, state) === cell)}
              run={run}
              state={state}
            />
            {shownBy(cell, scope, (name) => inAnswer.includes(name) && isLatest(name, cell, scope))}
          </Fragment>
        ))}
      </Fragment>
    );
  });
}

/** The cell in the flow that waits for a call, which an agent that it has called may have made. */
function cellOf(call: CallState, state: RunState): CellState {
  const outer = state.calls.get(call.origin.runId);
  return outer && !outer.isHandoff ? cellOf(outer, state) : call.cell;
}

function isLatest(name: string, cell: CellState, { part }: Scope): boolean {
  return cell.result?.files.some((file) => file === part.files.get(name)) ?? false;
}

/** A cell's displays, and then the pictures and pages that it only saved. */
function shownBy(cell: CellState, scope: Scope, isInAnswer: (name: string) => boolean) {
  const { result } = cell;
  const displays = (result?.displays ?? cell.shownAtPause ?? []).filter(
    // A table that is only a cell's last value is the agent looking at its data.
    (display) =>
      isRich(display) && (display.file ? !isInAnswer(display.file) : display.end > display.start),
  );
  const saved = (result?.files ?? [])
    .filter(({ name }) => (isPicture(name) || isPage(name)) && !isInAnswer(name))
    .filter(({ name }) => !displays.some(({ file }) => file === name));

  const fileOf = (name: string) => fileIn(scope, cell, name);
  return [
    displays.map((display, key) => <Shown key={key} display={display} fileOf={fileOf} />),
    saved
      .slice(0, MAX_SAVED_PICTURES)
      .map(({ name }) => <ShownFile key={name} file={fileOf(name)} />),
  ];
}

function Footer({ scope }: { scope: Scope }) {
  const { run, part, lastStep } = scope;
  const { result, start, usage } = part;
  if (part.replies === 0) return null;

  const cells = itemsOf(scope).flatMap((item) => (item.kind === 'step' ? item.cells : []));
  const steps = new Set(cells.map(({ step }) => step)).size;
  const failures = cells.filter((cell) => cell.result?.error).length;
  const summary = [
    steps > 0 ? `Code, in ${formatCount(steps, 'step')}` : 'No code',
    failures > 0 && formatCount(failures, 'error'),
  ];
  const facts = [
    start && 'model' in start && `${start.model} · ${start.backend}`,
    formatCount(usage.totalTokens, 'token'),
  ];
  return (
    <footer class="work">
      <div class="actions">
        {result?.status === 'answered' && !lastStep && <CopyButton value={result.answer} />}
        {result && !lastStep && (
          <a
            class="action"
            href={path`#/?from=${run.runId}`}
            title="Branch from here"
            aria-label="Branch from here"
          >
            <GitBranch />
          </a>
        )}
      </div>
      <Fold summary={summary.filter(Boolean).join(', with ')}>
        {() => (
          <>
            <Work scope={scope} />
            <p class="quiet">{facts.filter(Boolean).join(' · ')}</p>
          </>
        )}
      </Fold>
    </footer>
  );
}

function CopyButton({ value }: { value: unknown }) {
  const [isCopied, setCopied] = useState(false);
  useEffect(() => {
    const timer = isCopied && setTimeout(setCopied, 2000, false);
    return () => clearTimeout(timer || undefined);
  }, [isCopied]);
  // A page with no TLS has no clipboard.
  if (!isSecureContext) return null;

  const copy = () =>
    navigator.clipboard.writeText(typeof value === 'string' ? value : formatValue(value)).then(
      () => setCopied(true),
      () => {},
    );
  return (
    <IconButton
      label={isCopied ? 'Copied' : 'Copy the answer'}
      icon={isCopied ? Check : Copy}
      onClick={copy}
    />
  );
}
