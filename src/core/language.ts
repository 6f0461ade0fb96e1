/** All that a kernel can run. */
export const LANGUAGES = ['python', 'bash', 'javascript', 'typescript'] as const;

/** A language that a block of code can be written in. */
export type Language = (typeof LANGUAGES)[number];

/** Those that an agent can be told to write. */
export const AGENT_LANGUAGES = ['python', 'typescript'] as const;

const NAMES: readonly (readonly [Language, RegExp])[] = [
  ['python', /^(?:py|i?python)(?:3(?:\.\d+)?)?$/],
  ['bash', /^(?:bash|sh|zsh|shell|shell-?script)$/],
  ['javascript', /^(?:javascript|[cm]?js|node|nodejs)$/],
  ['typescript', /^(?:typescript|[cm]?ts)$/],
];

/** The language that a name such as `py`, `Python3` or `sh` stands for, if it is one of ours. */
export function normaliseLanguage(tag: string): Language | undefined {
  const name = tag.trim().toLowerCase();
  return NAMES.find(([, pattern]) => pattern.test(name))?.[0];
}
