import { posix } from 'node:path';
import type Docker from 'dockerode';
import { CodewrightError } from '../../core/errors.js';
import type { Link } from '../../kernel/backend.js';
import type { ContainerOption } from '../container-option.js';
import { newScratchId } from '../cpython/work-dir.js';
import type { SandboxSettings } from '../options.js';
import { type Engine, inTime } from './engine.js';
import { findContainer } from './find-container.js';
import { guestCommand, variablesBeside } from './guest-source.js';
import type { Place } from './place.js';
import { linkOver } from './stream-link.js';

const SWEEP_TIMEOUT_MS = 20_000;

/** A process for each kernel, in a container that is the user's. All that we ask of it is `exec`. */
export async function inRunningContainer(
  engine: Engine,
  option: ContainerOption,
  settings: SandboxSettings,
): Promise<Place> {
  const { Name, Config, HostConfig } = await findContainer(engine, option);
  const workDir = settings.workDir && posix.resolve('/', Config.WorkingDir, settings.workDir);
  if (workDir === '/') {
    // Every cell would list all the container's files, /proc among them.
    const message = 'workDir cannot be the root of the container. Name a folder, such as "/app".';
    throw new CodewrightError('invalid-option', message);
  }
  const network = HostConfig.NetworkMode === 'none' ? [] : (['network'] as const);

  return {
    title: `the container ${Name.replace(/^\//, '')}`,
    capabilities: ['memory-limit', 'cpu-limit', ...network, 'own-network', 'own-environment'],
    workDir,

    async start(what, { python, source, oldFolder }) {
      // Found anew, since Compose replaces a service's container when it changes.
      const found = await findContainer(engine, option);
      const container = engine.docker.getContainer(found.Id);
      const Env = variablesBeside(found.Config.Env);
      if (what === 'probe') {
        const Cmd = guestCommand(python, 'probe', { mounts: [], workDir });
        return execute(container, { Cmd, Env }, source);
      }

      const id = newScratchId();
      const mark = `CODEWRIGHT_KERNEL=${id}`;
      const sweep = async () => {
        const Cmd = guestCommand(python, 'sweep', { id, oldFolder, mark });
        const link = await execute(container, { Cmd, Env }, source);
        link.output.resume();
        await inTime(link.ended, SWEEP_TIMEOUT_MS).catch(link.kill);
      };
      const Cmd = guestCommand(python, 'attached', {
        id,
        oldFolder,
        workDir,
        limits: settings.limits,
      });
      return execute(container, { Cmd, Env: [...Env, mark] }, source, sweep);
    },
  };
}

/** The engine cannot kill an exec. One ends with its input, and `sweep` is for when it did not. */
async function execute(
  container: Docker.Container,
  command: { Cmd: string[]; Env: string[] },
  source: Buffer,
  sweep?: () => Promise<void>,
): Promise<Link> {
  const streams = { AttachStdin: true, AttachStdout: true, AttachStderr: true };
  const exec = await inTime(container.exec({ ...command, ...streams }));
  const stream = await inTime(exec.start({ hijack: true, stdin: true }));

  const link = linkOver(stream, {
    stop: () => stream.end(),
    async cleanUp() {
      const { Running, ExitCode } = await inTime(exec.inspect()).catch(() => ({
        Running: true,
        ExitCode: null,
      }));
      if (Running || ExitCode !== 0) await sweep?.().catch(() => {});
      return Running ? 'its connection ended' : `its process ended with code ${ExitCode}`;
    },
  });
  link.input.write(source);
  return link;
}
