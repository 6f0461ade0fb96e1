import { CodewrightError } from '../../core/errors.js';
import { normaliseName } from '../../core/package-name.js';
import { findTimeZone } from '../../core/time-zone.js';
import {
  type Backend,
  CAPABILITIES,
  type Capability,
  checkRequired,
} from '../../kernel/backend.js';
import { guestSource } from '../cpython/guest.js';
import { withoutInstallers } from '../cpython/interpreter.js';
import { unreadableMount } from '../mounts.js';
import type { SandboxSettings } from '../options.js';
import { missingPackages } from '../packages/requirements.js';
import { inRunningContainer } from './attached-container.js';
import { connectToEngine, reasonOf } from './engine.js';
import { inOwnContainers } from './own-containers.js';
import { type Facts, findPython, type Place } from './place.js';

const ALWAYS: Capability[] = ['restore', 'threads', 'subprocess', 'time-limit'];

/** The supervisor in a new container for each kernel, or in one that runs already. */
export async function createDockerBackend(settings: SandboxSettings): Promise<Backend> {
  const { container, signal } = settings;
  const engine = await connectToEngine(signal);
  const explain = (cause: unknown): never => {
    if (cause instanceof CodewrightError || (signal?.aborted && cause === signal.reason)) {
      throw cause;
    }
    const command = /\bnetwork\b/.test(reasonOf(cause)) ? 'docker network ls' : 'docker info';
    const advice = `Check the engine at ${engine.address} with \`${command}\`.`;
    const message = `Docker could not start a kernel: ${reasonOf(cause)}. ${advice}`;
    throw new CodewrightError('sandbox-failed', message, { cause });
  };

  const place = await (container === undefined
    ? inOwnContainers(engine, settings)
    : inRunningContainer(engine, container, settings)
  ).catch(explain);
  const bare = guestSource({ withTimeZones: false });
  const facts = await findPython(place, bare, settings).catch(explain);
  checkAccess(place, facts, settings);
  checkPackages(place, facts, settings.packages);

  const offered = [...ALWAYS, ...place.capabilities, facts.hasShell && 'shell'];
  const capabilities = CAPABILITIES.filter((each) => offered.includes(each));
  checkRequired('docker', capabilities, settings.require);
  // An image may lack some zones, such as those with old names.
  const source =
    facts.hasTimeZones && (settings.timeZone ?? 'UTC') === 'UTC'
      ? bare
      : guestSource({ withTimeZones: true });

  return {
    name: 'docker',
    capabilities,
    pythonVersion: facts.version,
    packages: withoutInstallers(Object.keys(facts.packages).map(normaliseName)),
    timeZone: findTimeZone(facts.timeZone),
    resetsInPlace: true,
    hasSpares: true,
    hasOwnLoopback: settings.container === undefined,
    launch: ({ folderId, baseline }) =>
      place
        .start('kernel', { python: facts.python, source, folderId, baseline: baseline?.path })
        .catch(explain),
  };
}

function checkAccess(place: Place, facts: Facts, { mounts, container }: SandboxSettings): void {
  if (facts.isRoot && container === undefined) {
    const message = `The USER of ${place.title} is another name for root. Give it an ordinary one.`;
    throw new CodewrightError('backend-unsupported', message);
  }
  if (!facts.canWork) {
    const advice =
      "It must be a folder there that the container's user can write to. Or leave workDir out.";
    const problem = `Kernels in ${place.title} cannot write to ${place.workDir}`;
    throw new CodewrightError('mount-failed', `${problem}. ${advice}`);
  }

  const closed = mounts.find(({ target }) => facts.unreadable.includes(target));
  if (closed) throw unreadableMount(closed.source, 'They do not run as root');
}

/** Nothing is installed in the user's image, but one that has the packages will do. */
function checkPackages(place: Place, facts: Facts, wanted: readonly string[]): void {
  const missing = missingPackages(wanted, facts.packages);
  if (missing.length === 0) return;

  const list = missing.map((each) => JSON.stringify(each)).join(' ');
  const advice = `Add \`RUN pip install ${list}\` to its Dockerfile, or use the default backend.`;
  const message = `The docker backend installs no packages, and ${place.title} lacks ${list}. ${advice}`;
  throw new CodewrightError('package-failed', message);
}
