import type { ElementContent, RootContent } from 'hast';
import bash from 'highlight.js/lib/languages/bash';
import diff from 'highlight.js/lib/languages/diff';
import python from 'highlight.js/lib/languages/python';
import typescript from 'highlight.js/lib/languages/typescript';
import { createLowlight } from 'lowlight';
import type { ComponentChild, ComponentChildren } from 'preact';
import { useMemo } from 'preact/hooks';
import { printable } from '../../core/text.js';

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
  return (
    <Block kind="code">
      <code>{nodes}</code>
    </Block>
  );
}

function nodeOf(node: RootContent | ElementContent): ComponentChild {
  if (node.type !== 'element') return node.type === 'text' && node.value;
  return (
    <span class={[node.properties.className].flat().join(' ')}>{node.children.map(nodeOf)}</span>
  );
}
