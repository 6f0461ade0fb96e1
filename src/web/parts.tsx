/** The pieces that several pages are made of. */
import type { ElementContent, RootContent } from 'hast';
import bash from 'highlight.js/lib/languages/bash';
import diff from 'highlight.js/lib/languages/diff';
import python from 'highlight.js/lib/languages/python';
import typescript from 'highlight.js/lib/languages/typescript';
import { createLowlight } from 'lowlight';
import type { ComponentChild, ComponentChildren, ComponentProps } from 'preact';
import { useEffect, useMemo, useRef } from 'preact/hooks';
import { printable, truncate } from '../core/text.js';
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
  good: ['answered', 'completed', 'ok', 'approved', 'passed', 'active'],
  busy: ['running', 'working'],
  wait: ['paused', 'waiting', 'edited', 'step-limit', 'budget'],
  bad: ['failed', 'error', 'timeout', 'out-of-memory', 'crashed', 'denied'],
};

/** The class that colours a status. */
export function toneOf(status: string): string {
  return Object.keys(TONES).find((tone) => TONES[tone]?.includes(status)) ?? 'plain';
}

/** A status, in a word and a colour. */
export function Badge({ status }: { status: string }) {
  return <span class={`badge ${toneOf(status)}`}>{status.replaceAll('-', ' ')}</span>;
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
      <Problem error={on.error} onRetry={on.reload} />
      {on.data ? children(on.data) : !on.error && <p class="quiet">Loading…</p>}
    </>
  );
}

const MAX_HIGHLIGHTED_CHARS = 20_000;

const lowlight = createLowlight({ bash, diff, python, typescript });
lowlight.registerAlias({ typescript: 'javascript' });

/** Text as it was written. It scrolls, so the keyboard can reach it. */
export function Block({ kind = '', children }: { kind?: string; children: ComponentChildren }) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: what scrolls must take the focus
    <pre class={kind} tabIndex={0}>
      {children}
    </pre>
  );
}

/** Highlighted code. It is made of nodes, and never of HTML. */
export function Code({ code, language = 'python' }: { code: string; language?: string }) {
  const nodes = useMemo(() => {
    const text = printable(code.trimEnd());
    const isPlain = text.length > MAX_HIGHLIGHTED_CHARS || !lowlight.registered(language);
    return isPlain ? text : lowlight.highlight(language, text).children.map(nodeOf);
  }, [code, language]);
  return <Block kind="code">{nodes}</Block>;
}

function nodeOf(node: RootContent | ElementContent): ComponentChild {
  if (node.type !== 'element') return node.type === 'text' && node.value;
  const kinds = [node.properties.className].flat().join(' ');
  return <span class={kinds}>{node.children.map(nodeOf)}</span>;
}
