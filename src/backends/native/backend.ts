import { CodewrightError, messageOf, systemCodeOf } from '../../core/errors.js';
import { type Backend, checkRequired, SEALED_CAPABILITIES } from '../../kernel/backend.js';
import { findInterpreter, prepareEnvironment } from '../cpython/interpreter.js';
import type { SandboxSettings } from '../options.js';
import { findBubblewrap, unavailable } from './bubblewrap.js';
import { type ForkServer, type ServerPlan, startForkServer } from './fork-server.js';

// What connecting to a socket gives once its server has died.
const SERVER_GONE = ['ECONNREFUSED', 'ECONNRESET'];

/** The machine's CPython under bubblewrap, forked into new namespaces for each kernel. */
export async function createNativeBackend(settings: SandboxSettings): Promise<Backend> {
  if (process.platform !== 'linux') throw unavailable('it needs Linux.');
  const bubblewrap = findBubblewrap();
  const python = await findInterpreter(settings.python);
  // A Python that was only found lends its standard library. One that was named brings its packages.
  const siteFolders = settings.python === undefined ? [] : python.siteFolders;

  const { limits, mounts, env } = settings;
  const bare = { bubblewrap, python, siteFolders, limits, mounts, env, preload: [] };
  let server = await startForkServer(bare);
  const capabilities = SEALED_CAPABILITIES.filter(
    (each) => each !== 'process-limit' || server.limitsProcesses,
  );

  // Nothing is installed until the self-test has shown that it could be used.
  const { folder, names, preload } = await Promise.resolve()
    .then(() => checkRequired('native', capabilities, settings.require))
    .then(() => prepareEnvironment(settings, python, siteFolders))
    .catch(async (error: unknown) => {
      await server.close();
      throw error;
    });
  const plan: ServerPlan = { ...bare, packagesFolder: folder, preload };

  let restarting: Promise<void> | undefined;
  const replace = async (old: ForkServer) => {
    if (server !== old) return;
    restarting ??= Promise.all([startForkServer(plan), old.close()])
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
    capabilities,
    pythonVersion: python.version,
    packages: names,
    idleMb: 24,

    async launch() {
      const used = server;
      try {
        return await used.connect();
      } catch (cause) {
        const code = systemCodeOf(cause);
        if (code !== undefined && !SERVER_GONE.includes(code)) {
          const message = `A kernel could not be started: ${messageOf(cause)}. Close some kernels.`;
          throw new CodewrightError('sandbox-failed', message, { cause });
        }
        await replace(used);
        return server.connect();
      }
    },

    async close() {
      await restarting?.catch(() => {});
      await server.close();
    },
  };
}
