/** Throws, where an expression is needed. */
export const fail = (message: string): never => {
  throw new Error(message);
};
