/** Where in Docker the guest runs, and which Python it finds there. */
import * as z from 'zod';
import { CodewrightError } from '../../core/errors.js';
import { after, whenAborted } from '../../core/timing.js';
import type { Capability, Link } from '../../kernel/backend.js';
import type { SandboxSettings } from '../options.js';
import { tailOf } from '../process-link.js';
import { reasonOf } from './engine.js';

/** Where the guest runs: in new containers from an image, or in one that is there already. */
export interface Place {
  /** Such as `the image python:3.12-slim`. */
  title: string;
  /** Those that do not depend on what is installed there. `false` stands for one that it lacks. */
  capabilities: (Capability | false)[];
  /** The working folder inside, if the user chose it. */
  workDir: string | undefined;
  /** Starts the guest's probe, or a kernel's supervisor. */
  start(what: 'probe' | 'kernel', guest: Guest): Promise<Link>;
}

type Guest = { python: string; source: Buffer; folderId?: string; baseline?: string };

const facts = z.object({
  version: z.string(),
  isRoot: z.boolean(),
  hasShell: z.boolean(),
  hasTimeZones: z.boolean(),
  /** It may be no zone's name. */
  timeZone: z.string(),
  /** Versions by name. */
  packages: z.record(z.string(), z.string()),
  /** The mounts that its user cannot read, by their targets. */
  unreadable: z.array(z.string()),
  canWork: z.boolean(),
});

/** The Python in a container, as guest/codewright_guest/container/probe.py describes it. */
export type Facts = z.infer<typeof facts> & { python: string };

const DEFAULT_COMMANDS = ['python3', 'python'];
const PROBE_TIMEOUT_MS = 60_000;
const MAX_OUTPUT_CHARS = 1024 * 1024;
const NOT_FOUND =
  /exec: ".*(executable file not found|no such file)|executable file `.*` not found/;

/** Describes the Python that was named, or the first that fits. */
export async function findPython(
  place: Place,
  source: Buffer,
  { python: named, signal }: SandboxSettings,
): Promise<Facts> {
  const problems: string[] = [];
  for (const python of named === undefined ? DEFAULT_COMMANDS : [named]) {
    const found = await probe(place, { python, source }, signal).catch((error: unknown) => {
      if (NOT_FOUND.test(reasonOf(error))) return reasonOf(error);
      throw error;
    });
    signal?.throwIfAborted();
    if (typeof found !== 'string') return found;
    problems.push(`${python} ${NOT_FOUND.test(found) ? 'was not found' : `failed (${found})`}`);
  }

  const advice =
    'Use an image with CPython 3.10 or newer, such as python:3.12-slim, or give its path there as the `python` option (--python).';
  const message = `No usable Python in ${place.title}: ${problems.join('; ')}. ${advice}`;
  throw new CodewrightError('backend-unavailable', message);
}

/** The facts, or else the last line of why there are none. */
async function probe(place: Place, guest: Guest, signal?: AbortSignal): Promise<Facts | string> {
  const link = await place.start('probe', guest);
  const printed = tailOf(link.output, MAX_OUTPUT_CHARS);
  const watchers = [after(PROBE_TIMEOUT_MS, link.kill), whenAborted(signal, link.kill)];
  const { reason } = await link.ended;
  for (const watcher of watchers) watcher.cancel();

  // A package's start-up hook may have printed first. A failed `exec` is reported on stdout.
  const line = lastLine(printed());
  if (!line.startsWith('{')) return NOT_FOUND.test(line) ? line : lastLine(reason);
  return { ...facts.parse(JSON.parse(line)), python: guest.python };
}

function lastLine(text: string): string {
  return text.trim().split('\n').at(-1) ?? '';
}
