// On the first line, or on the second after a `#!`. Repeats are bounded, as lines may be huge.
const HEADER =
  /^(\s{0,80}(?:#![^\n]{0,200}\n)?)[ \t]{0,80}(?:#|\/\/|--|\/\*|<!--)[ \t]{0,8}filename[ \t]?:([^\n]{1,5000})(?:\n|$)/i;

/** The file that a block's `# filename:` comment names, and the block without that line. */
export function fileHeaderOf(code: string): { name: string; body: string } | undefined {
  const [header, before = '', rest = ''] = HEADER.exec(code) ?? [];
  const name = rest
    .trim()
    .replace(/(?:\*\/|-->)$/, '')
    .trim()
    .replace(/^(["'`])(.*)\1$/, '$2');
  if (!header || !name) return undefined;
  return { name, body: before.trimStart() + code.slice(header.length) };
}
