/** A backend of the user's own: starting our runner for it, and checking what it says of itself. */
import { ChildProcess } from 'node:child_process';
import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { callback, parseOptions } from '../core/options.js';
import {
  type Backend,
  CAPABILITIES,
  checkRequired,
  type LaunchRequest,
  type Link,
} from '../kernel/backend.js';
import type { SandboxSettings } from './options.js';
import { linkToStreams, linkToSupervisor, type RunnerStreams } from './process-link.js';

export type { RunnerStreams };

type Started = ChildProcess | RunnerStreams;

/**
 * Starts a runner for {@link Backend.launch}. `start` is given a command and its arguments, and runs
 * them in its jail, container or other machine. That needs only Linux, CPython 3.10 or newer and a
 * writable `/tmp`: our Python is sent on stdin. The runner offers `restore`, `threads` and
 * `subprocess`, and keeps the limits on time, memory and CPU. It confines nothing by itself.
 */
export async function startRunner(
  { limits, folderId }: LaunchRequest,
  start: (command: [string, ...string[]]) => Started | Promise<Started>,
  { python = 'python3' }: { python?: string } = {},
): Promise<Link> {
  const { guestCommand, guestSource, newScratchId, variablesBeside } = await import(
    './cpython/guest.js'
  );
  const source = guestSource({ withTimeZones: true });
  const command = guestCommand(python, 'attached', { id: newScratchId(), folderId, limits });

  const started = await start(['env', ...variablesBeside([]), ...command]);
  const link = started instanceof ChildProcess ? linkToSupervisor(started) : linkToStreams(started);
  link.input.write(source);
  return link;
}

const backendShape = z.object({
  backend: z.object({
    name: z.string().min(1),
    capabilities: z.array(z.enum(CAPABILITIES)),
    pythonVersion: z.string(),
    packages: z.array(z.string()).optional(),
    close: callback.optional(),
  }),
});

/** Throws unless a user's backend is well formed, and can do what the other options ask. */
export function checkBackend(backend: Backend, settings: SandboxSettings): void {
  parseOptions(backendShape, { backend }, 'sandbox');
  const { packages, mounts, python } = settings;
  const asked = { packages: packages.length > 0, mounts: mounts.length > 0, python };
  const [option] = Object.entries(asked).find(([, isGiven]) => isGiven) ?? [];
  if (option) {
    const message = `\`${option}\` is for the built-in backends. Leave it out, and have the ${backend.name} backend provide that itself.`;
    throw new CodewrightError('backend-unsupported', message);
  }
  checkRequired(backend.name, backend.capabilities, settings.require);
}
