/** Node's flags for a program that is given as text, and not as a file. */
const SOURCE_FLAG = /^(?:--(?:input-type|eval|print)(?:=|$)|-(?:e|p|pe)$)/;

/**
 * Does `work` with those flags out of `process.execArgv`. The runtime tries its binary in a fork,
 * which inherits them and then refuses its file, or runs the user's program again. No fork can use
 * them, so one that starts elsewhere meanwhile loses nothing.
 */
export async function withForkableFlags<Result>(work: () => Promise<Result>): Promise<Result> {
  const own = process.execArgv;
  const isSourceFlag = (word = '') => SOURCE_FLAG.test(word);
  const isValue = (word: string, before?: string) => isSourceFlag(before) && !word.startsWith('-');

  process.execArgv = own.filter(
    (word, index) => !isSourceFlag(word) && !isValue(word, own[index - 1]),
  );
  try {
    return await work();
  } finally {
    process.execArgv = own;
  }
}
