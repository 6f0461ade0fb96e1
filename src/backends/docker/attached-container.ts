import { posix } from 'node:path';
import type Docker from 'dockerode';
import { CodewrightError } from '../../core/errors.js';
import type { Link } from '../../kernel/backend.js';
import { guestCommand, newScratchId, variablesBeside } from '../cpython/guest.js';
import type { ComposeService, ContainerOption, SandboxSettings } from '../options.js';
import { type Engine, inTime, statusOf } from './engine.js';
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
    throw new CodewrightError('mount-failed', message);
  }
  const network = HostConfig.NetworkMode !== 'none' && 'network';
  const { limits } = settings;

  return {
    title: `the container ${Name.replace(/^\//, '')}`,
    capabilities: ['memory-limit', 'cpu-limit', network, 'own-network', 'own-environment'],
    workDir,

    async start(what, { python, source, folderId }) {
      // Found anew, since Compose replaces a service's container when it changes.
      const found = await findContainer(engine, option);
      const container = engine.docker.getContainer(found.Id);
      const Env = variablesBeside(found.Config.Env);
      if (what === 'probe') {
        const Cmd = guestCommand(python, 'container.probe', { mounts: [], workDir });
        return execute(container, { Cmd, Env }, source);
      }

      const id = newScratchId();
      const mark = `CODEWRIGHT_KERNEL=${id}`;
      const sweep = async () => {
        const Cmd = guestCommand(python, 'container.sweep', { id, folderId, mark });
        const link = await execute(container, { Cmd, Env }, source);
        link.output.resume();
        await inTime(link.ended, SWEEP_TIMEOUT_MS).catch(link.kill);
      };
      const Cmd = guestCommand(python, 'attached', { id, folderId, workDir, limits });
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
      const ended = await inTime(exec.inspect()).catch(() => undefined);
      if (ended?.Running || ended?.ExitCode !== 0) await sweep?.().catch(() => {});
      if (!ended || ended.Running) return 'its connection ended';
      return `its process ended with code ${ended.ExitCode}`;
    },
  });
  link.input.write(source);
  return link;
}

const COMPOSE = 'com.docker.compose';

/** Describes the container that the option names. Throws unless it is running. */
async function findContainer(
  engine: Engine,
  option: ContainerOption,
): Promise<Docker.ContainerInspectInfo> {
  const name = await nameOf(engine, option);
  const found = await inTime(engine.docker.getContainer(name).inspect()).catch((error: unknown) => {
    if (statusOf(error) !== 404) throw error;
    throw unavailable(
      `There is no container ${name} on the engine at ${engine.address}. \`docker ps\` lists those that run. If it is on another engine, set DOCKER_HOST.`,
    );
  });

  const { Status: status } = found.State;
  if (status === 'running') return found;
  const command = `docker ${status === 'paused' ? 'unpause' : 'start'} ${name}`;
  throw unavailable(`The container ${name} is ${status}, not running. Run \`${command}\`.`);
}

async function nameOf(engine: Engine, option: ContainerOption): Promise<string> {
  if (typeof option === 'string') return option;
  return 'getId' in option ? option.getId() : firstReplica(engine, option);
}

async function firstReplica({ docker }: Engine, { project, service }: ComposeService) {
  const label = [`${COMPOSE}.project=${project}`, `${COMPOSE}.oneoff=False`];
  const running = await inTime(docker.listContainers({ filters: { label, status: ['running'] } }));
  const serviceOf = ({ Labels }: Docker.ContainerInfo) => Labels[`${COMPOSE}.service`];
  const numberOf = ({ Labels }: Docker.ContainerInfo) =>
    Number(Labels[`${COMPOSE}.container-number`]);

  const [first] = running
    .filter((container) => serviceOf(container) === service)
    .sort((a, b) => numberOf(a) - numberOf(b));
  if (first) return first.Id;

  const others = [...new Set(running.map(serviceOf))].sort().join(', ');
  const advice = others
    ? `It runs: ${others}. Name one of those, or run \`docker compose up -d ${service}\`.`
    : 'Run `docker compose up -d`, and check the name with `docker compose ls`.';
  throw unavailable(`The Compose project ${project} has no running service ${service}. ${advice}`);
}

function unavailable(message: string): CodewrightError {
  return new CodewrightError('backend-unavailable', message);
}
