import type { Capability, Link } from '../../kernel/backend.js';

/** Where the guest runs: in new containers from an image, or in one that is there already. */
export interface Place {
  /** Such as `the image python:3.12-slim`. */
  title: string;
  /** Those that do not depend on what is installed there. */
  capabilities: Capability[];
  /** The working folder inside, if the user chose it. */
  workDir: string | undefined;
  /** Starts the guest's probe, or a kernel's supervisor. */
  start(
    what: 'probe' | 'kernel',
    guest: { python: string; source: Buffer; oldFolder?: string },
  ): Promise<Link>;
}
