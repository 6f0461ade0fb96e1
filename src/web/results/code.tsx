import type { ElementContent, RootContent } from 'hast';
import bash from 'highlight.js/lib/languages/bash';
import diff from 'highlight.js/lib/languages/diff';
import json from 'highlight.js/lib/languages/json';
import python from 'highlight.js/lib/languages/python';
import sql from 'highlight.js/lib/languages/sql';
import typescript from 'highlight.js/lib/languages/typescript';
import { createLowlight } from 'lowlight';
import type { ComponentChild } from 'preact';
import { useMemo } from 'preact/hooks';
import { printable } from '../../core/text.js';
import { Block } from '../parts.js';

const MAX_HIGHLIGHTED_CHARS = 50_000;

const lowlight = createLowlight({ bash, diff, json, python, sql, typescript });
lowlight.registerAlias({ typescript: ['javascript', 'js'] });

/** Highlighted code. It is made of nodes, and never of HTML. */
export function Code({ code, language = 'python' }: { code: string; language?: string }) {
  const nodes = useMemo(() => {
    const text = printable(code.trimEnd());
    const isKnown = /^[a-z]+$/.test(language) && lowlight.registered(language);
    const isPlain = text.length > MAX_HIGHLIGHTED_CHARS || !isKnown;
    return isPlain ? text : lowlight.highlight(language, text).children.map(nodeOf);
  }, [code, language]);
  return <Block kind="code">{nodes}</Block>;
}

function nodeOf(node: RootContent | ElementContent): ComponentChild {
  if (node.type !== 'element') return node.type === 'text' && node.value;
  const kinds = [node.properties.className].flat().join(' ');
  return <span class={kinds}>{node.children.map(nodeOf)}</span>;
}
