/** News of slow set-up work, such as a download, or of a retry. */
export type Progress =
  /** Something to say once and leave on the screen. */
  | { type: 'notice'; message: string }
  /** Work under way. It is reported many times, the last with `doneBytes === totalBytes`. */
  | { type: 'bytes'; message: string; doneBytes: number; totalBytes: number };

/** Receives {@link Progress}. */
export type ProgressListener = (progress: Progress) => void;
