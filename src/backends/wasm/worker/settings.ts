import type { ListedBaseline } from './baseline.js';
import type { RealmSources } from './load-realm.js';
import type { ListedMount } from './mounted.js';

/**
 * What a worker is told, as JSON. It is not on the command line, which other users can read and
 * which Windows keeps to 32,767 characters.
 */
export interface WorkerSettings extends RealmSources {
  /** Absent when the worker's job is to make the bare image. */
  kernel?: {
    diskBytes: number;
    mounts: ListedMount[];
    /** The folder that the working folder begins as. */
    baseline?: ListedBaseline | undefined;
    /** With this it answers no requests, but makes an image with these imported. */
    imports?: ImportPlan;
  };
  maxResidentBytes: number;
  /** Whether a signal can interrupt the process and leave it running. */
  hasSignals: boolean;
}

/** The modules to import, in order, and what they are to find. */
export interface ImportPlan {
  modules: readonly string[];
  env: Record<string, string>;
  timeZone: string;
}

/** The pipe that carries the settings and then an image in, and any new image out. */
export const IMAGE_DESCRIPTOR = 3;

/** An image on its way in has its size before it. */
export const IMAGE_SIZE_BYTES = 4;

/** Written to stderr by a worker that kills itself for using too much memory. */
export const OUT_OF_MEMORY_NOTE = 'it ran out of memory';
