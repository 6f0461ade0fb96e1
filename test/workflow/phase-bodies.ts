/** Throws, where an expression is needed. */
export const fail = (message: string): never => {
  throw new Error(message);
};

/** Lets one phase wait until another has come so far. */
export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}
