/** The pieces that several pages are made of. */
import type { LucideIcon } from 'lucide-preact';
import type { ComponentChildren, ComponentProps } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { truncate } from '../core/text.js';
import { type Loaded, useAction } from './client.js';

/** A page's title. It takes the focus, unless the page has, so that a keyboard starts from here. */
export function Heading({ children: title }: { children: string }) {
  const element = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${truncate(title, 60)} · Codewright`;
    if (!document.activeElement?.closest('main')) element.current?.focus({ preventScroll: true });
  }, [title]);
  return (
    <h1 ref={element} tabIndex={-1}>
      {title}
    </h1>
  );
}

const TONES: Record<string, string[]> = {
  good: ['answered', 'completed', 'ok', 'approved', 'passed', 'active', 'added'],
  busy: ['running', 'working', 'queued', 'changed'],
  wait: ['paused', 'waiting', 'edited', 'step-limit', 'budget'],
  bad: ['failed', 'error', 'timeout', 'out-of-memory', 'crashed', 'denied', 'removed'],
};

const WORDS: Record<string, string> = {
  running: 'working',
  paused: 'needs approval',
  interrupted: 'stopped',
  'step-limit': 'out of steps',
  budget: 'out of budget',
  timeout: 'timed out',
};

/** The class that colours a status. */
export function toneOf(status: string): string {
  return Object.keys(TONES).find((tone) => TONES[tone]?.includes(status)) ?? 'plain';
}

/** A status as a person would say it. */
export function wordsFor(status: string): string {
  return WORDS[status] ?? status.replaceAll('-', ' ');
}

/** A status, in words and a colour. */
export function Badge({ status }: { status: string }) {
  return <span class={`badge ${toneOf(status)}`}>{wordsFor(status)}</span>;
}

/** Nothing, without an `error`. */
export function Problem({ error, onRetry }: { error?: string | false; onRetry?: () => void }) {
  if (!error) return null;
  return (
    <div class="problem" role="alert">
      <p>{error}</p>
      {onRetry && <Button onClick={onRetry}>Try again</Button>}
    </div>
  );
}

/** A button that submits no form, unless its `type` says so. */
export function Button(props: ComponentProps<'button'>) {
  return <button type="button" {...props} />;
}

/** A button that shows only an icon. */
export function IconButton({
  label,
  icon: Icon,
  ...props
}: ComponentProps<'button'> & { label: string; icon: LucideIcon }) {
  return (
    <Button class="icon" aria-label={label} title={label} {...props}>
      <Icon />
    </Button>
  );
}

/** A button that sets off some work, and says why if that fails. */
export function Action({
  work,
  ...props
}: ComponentProps<'button'> & { work(): Promise<unknown> }) {
  const { act, isBusy, error } = useAction();
  return (
    <>
      <Button aria-disabled={isBusy} onClick={() => act(work)} {...props} />
      <Problem error={error} />
    </>
  );
}

/** What a page shows when it has nothing, with what to do next. */
export function Empty({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <div class="empty">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

/** Shows its data once that is there. */
export function Await<Data>(props: { on: Loaded<Data>; children(data: Data): ComponentChildren }) {
  const { on, children } = props;
  return (
    <>
      <Problem error={on.error?.message} onRetry={on.reload} />
      {on.data ? children(on.data) : !on.error && <p class="quiet">Loading…</p>}
    </>
  );
}

/** Content that is folded away, and is not made until it is opened. */
export function Fold(props: {
  summary: ComponentChildren;
  kind?: string;
  isOpen?: boolean;
  children(): ComponentChildren;
}) {
  const [isOpen, setOpen] = useState(props.isOpen ?? false);
  return (
    <details
      class={props.kind}
      open={isOpen}
      onToggle={(event) => setOpen(event.currentTarget.open)}
    >
      <summary>{props.summary}</summary>
      {isOpen && props.children()}
    </details>
  );
}

/** Text as it was written. It scrolls, so the keyboard can reach it. */
export function Block({ kind = '', children }: { kind?: string; children: ComponentChildren }) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: what scrolls must take the focus
    <pre class={kind} tabIndex={0}>
      {children}
    </pre>
  );
}
