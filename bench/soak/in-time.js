const HANG_MS = 60_000;

/**
 * Fails if the work takes so long that it must have hung.
 * @template Result @param {string} what @param {Promise<Result>} work @returns {Promise<Result>}
 */
export function inTime(what, work) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`This hangs: ${what}`)), HANG_MS);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
