import type { Mount } from '../../mounts.js';
import type { RealmSources } from './load-realm.js';

/** What a worker is told on its command line. */
export interface WorkerSettings extends RealmSources {
  /** Absent when the worker's job is to make the image. */
  kernel?: { listingBytes: number; imageBytes: number; diskBytes: number; mounts: Mount[] };
  maxResidentBytes: number;
}

/** The pipe that carries the image: out from its maker, or in to a kernel after its mounts' listing. */
export const IMAGE_DESCRIPTOR = 3;

/** Written to stderr by a worker that kills itself for using too much memory. */
export const OUT_OF_MEMORY_NOTE = 'it ran out of memory';
