import { describe } from 'vitest';
import type { Bench } from '../../support/backends.js';
import { cells } from './cells.js';
import { confinement } from './confinement.js';
import { displays } from './displays.js';
import { environment } from './environment.js';
import { files } from './files.js';
import { lifetime } from './lifetime.js';
import { policy } from './policy.js';
import { profiles } from './profiles.js';
import { recovery } from './recovery.js';
import { scriptCells } from './script-cells.js';
import { snapshots } from './snapshots.js';
import { tools } from './tools.js';
import { values } from './values.js';

const PARTS = {
  cells,
  values,
  tools,
  files,
  displays,
  environment,
  policy,
  recovery,
  profiles,
  snapshots,
  confinement,
  scriptCells,
  lifetime,
};

/** What every backend must do. The parts share a kernel, as one on wasm is slow to warm up. */
export function conformance(bench: Bench): void {
  for (const [title, define] of Object.entries(PARTS)) describe(title, () => define(bench));
}
