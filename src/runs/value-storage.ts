/**
 * The large values of workflow runs that another engine keeps, as Temporal does. Each run has a set
 * of them, and that engine holds only their names.
 */
export interface ValueStorage {
  /** Makes an empty set, which is open. Runs in different namespaces may have the same `runId`. */
  create(set: string, runId: string): Promise<void>;
  has(set: string): Promise<boolean>;
  /** `prune` must spare an open set, and takes any other by when it was last ended. */
  mark(set: string, state: 'open' | 'ended'): Promise<void>;
  /** Keeps JSON, with API keys hidden, and gives a short name for it. */
  put(set: string, json: string): Promise<string>;
  /** Undefined if it is missing or damaged. `revealKeys` puts back the keys that this process knows. */
  get(set: string, name: string, options: { revealKeys: boolean }): Promise<string | undefined>;
  /** Erases the sets of that run, open or not. Says whether there was one. */
  delete(runId: string): Promise<boolean>;
}
