/** A version, as PEP 440 defines it. */
export interface Version {
  text: string;
  epoch: number;
  release: number[];
  /** The phase (0 for alpha, 1 for beta, 2 for a release candidate) and its number. */
  pre: [phase: number, number: number] | undefined;
  post: number | undefined;
  dev: number | undefined;
  local: string[];
}

const VERSION = new RegExp(
  [
    /^v?(?:(?<epoch>\d+)!)?(?<release>\d+(?:\.\d+)*)/,
    /(?:[-_.]?(?<phase>alpha|a|beta|b|preview|pre|c|rc)[-_.]?(?<pre>\d*))?/,
    /(?:-(?<barePost>\d+)|[-_.]?(?:post|rev|r)[-_.]?(?<post>\d*))?/,
    /(?:[-_.]?dev[-_.]?(?<dev>\d*))?/,
    /(?:\+(?<local>[a-z\d]+(?:[-_.][a-z\d]+)*))?$/,
  ]
    .map(({ source }) => source)
    .join(''),
);

/** Reads a version in any spelling that the standard allows. */
export function parseVersion(text: string): Version | undefined {
  const parts = VERSION.exec(text.toLowerCase())?.groups;
  if (!parts?.release) return undefined;

  const { epoch = 0, release, phase, pre, barePost, post, dev, local } = parts;
  const optional = (digits?: string) => (digits === undefined ? undefined : Number(digits));
  return {
    text,
    epoch: Number(epoch),
    release: release.split('.').map(Number),
    pre: phase ? [{ a: 0, b: 1 }[phase.charAt(0)] ?? 2, Number(pre)] : undefined,
    post: optional(barePost ?? post),
    dev: optional(dev),
    local: local?.split(/[-_.]/) ?? [],
  };
}

/** Whether a version is an alpha, a beta, a release candidate or a development release. */
export function isPrerelease({ pre, dev }: Version): boolean {
  return pre !== undefined || dev !== undefined;
}

/** Negative if `a` is the older, positive if it is the newer, else 0. */
export function compareVersions(a: Version, b: Version): number {
  return (
    compareReleases(a, b) || compareLists(stageOf(a), stageOf(b)) || compareLocals(a.local, b.local)
  );
}

/** Like {@link compareVersions}, but of the epoch and release numbers alone. */
export function compareReleases(a: Version, b: Version): number {
  return compareLists([a.epoch, ...a.release], [b.epoch, ...b.release]);
}

/** Orders the versions of one release: 1.dev0, 1a1.dev0, 1a1, 1a1.post0, 1, 1.post0. */
function stageOf({ pre, post, dev }: Version): number[] {
  const precedesAlphas = post === undefined && dev !== undefined;
  return [...(pre ?? [precedesAlphas ? -1 : 3, 0]), post ?? -1, dev ?? Number.MAX_VALUE];
}

function compareLists(a: number[], b: number[]): number {
  for (let index = 0; index < Math.max(a.length, b.length); index++) {
    const difference = (a[index] ?? 0) - (b[index] ?? 0);
    if (difference !== 0) return difference;
  }
  return 0;
}

function compareLocals([a, ...restOfA]: string[], [b, ...restOfB]: string[]): number {
  if (a === undefined || b === undefined) return Number(a !== undefined) - Number(b !== undefined);

  // Any number is newer than any word.
  const rank = (part: string) => (/^\d+$/.test(part) ? Number(part) : -1);
  const bySpelling = rank(a) < 0 ? Number(a > b) - Number(a < b) : 0;
  return rank(a) - rank(b) || bySpelling || compareLocals(restOfA, restOfB);
}
