import type { ProgressListener } from './progress.js';

/** What slow work needs: a way to be stopped, and someone to tell how it is going. */
export interface Job {
  signal: AbortSignal;
  onProgress: ProgressListener;
}

const REPORT_INTERVAL_MS = 100;

/** Returns a function to call with the bytes done so far, as often as is convenient. */
export function trackBytes(
  { onProgress }: Job,
  message: string,
  totalBytes: number,
): (doneBytes: number) => void {
  let reportedAt = Number.NEGATIVE_INFINITY;

  return (doneBytes) => {
    const now = performance.now();
    if (doneBytes < totalBytes && now - reportedAt < REPORT_INTERVAL_MS) return;
    reportedAt = now;
    onProgress({ type: 'bytes', message, doneBytes, totalBytes });
  };
}
