import { CodewrightError, messageOf, systemCodeOf } from '../../core/errors.js';
import { type Backend, checkRequired, SEALED_CAPABILITIES } from '../../kernel/backend.js';
import { compiledGuest } from '../cpython/compiled-guest.js';
import { findInterpreter, installerFor, prepareEnvironment } from '../cpython/interpreter.js';
import { isInPlace } from '../mounts.js';
import type { SandboxSettings } from '../options.js';
import { installsFolder } from '../packages/installs-folder.js';
import { INSTALLS, namespaces } from './bubblewrap.js';
import { type ForkServer, type ServerPlan, startForkServer } from './fork-server.js';
import { JailUnavailable } from './jail.js';
import { landlock } from './landlock.js';

const JAILS = { namespaces, landlock };

// What connecting to a socket gives once its server has died.
const SERVER_GONE = ['ECONNREFUSED', 'ECONNRESET'];

/** The machine's CPython, forked into a jail for each kernel. */
export async function createNativeBackend(settings: SandboxSettings): Promise<Backend> {
  if (process.platform !== 'linux') {
    const advice = 'With Docker running, `--backend docker` has all that it would.';
    throw new JailUnavailable('it needs Linux', advice);
  }
  const python = await findInterpreter(settings.python);
  // A Python that was only found lends its standard library. One that was named brings its packages.
  const siteFolders = settings.python === undefined ? [] : python.siteFolders;

  const { limits, env, baselines } = settings;
  const installs = installsFolder(settings.installs);
  const bare = {
    python,
    guest: await compiledGuest(python),
    siteFolders,
    installsFolder: installs,
    limits,
    env,
    baselines,
    preload: [],
  };
  const first = await startFirstJail(settings, bare);
  const inNamespaces = first.name === 'namespaces';
  let { server } = first;
  const capabilities = SEALED_CAPABILITIES.filter(
    (each) => each !== 'process-limit' || server.limitsProcesses,
  );

  // Nothing is installed until the self-test has shown that it could be used.
  const { folder, names, brought, preload } = await Promise.resolve()
    .then(() => checkRequired('native', capabilities, settings.require))
    .then(() => prepareEnvironment(settings, python, siteFolders))
    .catch(async (error: unknown) => {
      await server.close();
      throw error;
    });
  const plan: ServerPlan = { ...first.plan, packagesFolder: folder, preload };

  let restarting: Promise<void> | undefined;
  const replace = async (old: ForkServer) => {
    if (server !== old) return;
    // The cache may have been emptied since.
    const start = async () => startForkServer({ ...plan, guest: await compiledGuest(python) });
    restarting ??= Promise.all([start(), old.close()])
      .then(([started]) => {
        server = started;
      })
      .finally(() => {
        restarting = undefined;
      });
    await restarting;
  };
  if (folder) await replace(server);

  return {
    name: 'native',
    jail: first.name,
    mounts: plan.mounts,
    capabilities,
    pythonVersion: python.version,
    packages: names,
    dependencies: brought,
    idleMb: 24,
    hasSpares: true,
    hasOwnLoopback: inNamespaces,
    installer: installs
      ? installerFor(python, installs, inNamespaces ? INSTALLS : installs)
      : undefined,

    async launch({ folderId, baseline }) {
      const used = server;
      try {
        return await used.connect(folderId, baseline?.id);
      } catch (cause) {
        const code = systemCodeOf(cause);
        if (code !== undefined && !SERVER_GONE.includes(code)) {
          const message = `A kernel could not be started: ${messageOf(cause)}. Close some kernels.`;
          throw new CodewrightError('sandbox-failed', message, { cause });
        }
        await replace(used);
        return server.connect(folderId, baseline?.id);
      }
    },

    async close() {
      await restarting?.catch(() => {});
      await server.close();
    },
  };
}

/** The jail that was named, or else the first that passes its self-test and keeps the mounts' paths. */
async function startFirstJail(
  settings: SandboxSettings,
  bare: Omit<ServerPlan, 'jail' | 'mounts'>,
) {
  async function start(name: keyof typeof JAILS) {
    const mounts = settings.mounts.map((mount) =>
      name === 'landlock' && !isInPlace(mount) ? { ...mount, target: mount.source } : mount,
    );
    const plan = { ...bare, jail: JAILS[name], mounts };
    return { name, plan, server: await startForkServer(plan) };
  }
  if (settings.jail) return start(settings.jail);

  const first = await start('namespaces').catch(keepUnavailable);
  if (!(first instanceof JailUnavailable)) return first;
  const second = await start('landlock').catch(keepUnavailable);
  if (second instanceof JailUnavailable) {
    const advice = `${first.advice} In a container that will not help: there, ${second.advice}`;
    throw new JailUnavailable(`${first.reason}, and ${second.reason}`, advice);
  }

  const moved = settings.mounts.find((mount) => !isInPlace(mount));
  if (!moved) return second;
  await second.server.close();
  throw new JailUnavailable(
    `${first.reason}, and the Landlock jail cannot put ${moved.source} at ${moved.target}`,
    "To have each mount at its own path, use `--jail landlock` (`jail: 'landlock'`).",
  );
}

function keepUnavailable(error: unknown): JailUnavailable {
  if (error instanceof JailUnavailable) return error;
  throw error;
}
