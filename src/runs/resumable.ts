/** The web console loads this, so it imports only types. */
import type { RunStatus } from './records.js';

/** Whether a run has stopped short of its end. */
export function isResumable({ status }: { status: RunStatus | 'queued' }): boolean {
  return status === 'paused' || status === 'interrupted' || status === 'failed';
}
