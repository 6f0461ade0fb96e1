import { randomUUID } from 'node:crypto';
import { Duplex } from 'node:stream';
import type Docker from 'dockerode';
import type { Capability } from '../../kernel/backend.js';
import type { SandboxSettings } from '../options.js';
import { type Engine, inTime, statusOf } from './engine.js';
import { guestCommand, variablesBeside } from './guest-source.js';
import { hostConfigOf, WORKING_FOLDER } from './host-config.js';
import { prepareHostFolders } from './host-folders.js';
import { obtainImage } from './image.js';
import type { Place } from './place.js';
import { linkOver } from './stream-link.js';

const DEFAULT_IMAGE = 'python:3.12-slim';
/** On every container of ours. Its value is the same for all those of one sandbox. */
const LABEL = 'codewright.sandbox';
const ABANDONED_MS = 60_000;

/** A new container for each kernel, which the engine removes when its input ends. */
export async function inOwnContainers(engine: Engine, settings: SandboxSettings): Promise<Place> {
  const { image: name = DEFAULT_IMAGE, limits, mounts, network } = settings;
  const [image] = await Promise.all([obtainImage(engine, name, settings), removeAbandoned(engine)]);
  const { workDir, user } = prepareHostFolders(settings, image.Config?.User);

  const hostConfig = hostConfigOf(engine, { limits, mounts, network, workDir });
  const options: Docker.ContainerCreateOptions = {
    Image: image.Id,
    User: user,
    Hostname: network === 'host' ? undefined : 'sandbox',
    WorkingDir: '/',
    Env: variablesBeside(image.Config?.Env),
    Labels: { [LABEL]: randomUUID() },
    Healthcheck: { Test: ['NONE'] },
    // Its input ends with our connection, however this process dies.
    OpenStdin: true,
    StdinOnce: true,
    AttachStdin: true,
    AttachStdout: true,
    AttachStderr: true,
    HostConfig: hostConfig,
  };
  const scratch = ['/tmp', '/dev/shm', ...(workDir ? [] : [WORKING_FOLDER])];
  const chosenFolder = workDir && WORKING_FOLDER;
  const tasks = {
    probe: ['probe', { mounts: mounts.map(({ target }) => target), workDir: chosenFolder }],
    kernel: ['own', { limits, folder: WORKING_FOLDER, scratch }],
  } as const;

  const offered: (Capability | false)[] = [
    'confinement',
    !workDir && 'disk-limit',
    engine.enforces.memory && 'memory-limit',
    engine.enforces.cpu && 'cpu-limit',
    engine.enforces.processes && 'process-limit',
    hostConfig.NetworkMode !== 'none' && 'network',
  ];
  return {
    title: `the image ${name}`,
    capabilities: offered.filter((each) => each !== false),
    workDir,

    async start(what, { python, source }) {
      const [module, task] = tasks[what];
      const link = await run(engine.docker, {
        ...options,
        name: `codewright-${randomUUID()}`,
        Entrypoint: guestCommand(python, module, task),
        Cmd: [],
      });
      link.input.write(source);
      return link;
    },
  };
}

async function run(docker: Docker, options: Docker.ContainerCreateOptions & { name: string }) {
  // By name, so that it can be removed even if the answer to `create` never comes.
  const container = docker.getContainer(options.name);
  let stream: unknown;
  try {
    await inTime(docker.createContainer(options));
    const streams = { stdin: true, stdout: true, stderr: true };
    stream = await inTime(container.attach({ hijack: true, stream: true, ...streams }));
    if (!(stream instanceof Duplex)) throw new Error('the engine gave no stream');
    stream.on('error', () => {});
    await inTime(container.start());

    let removal: Promise<void> | undefined;
    const removeOnce = () => (removal ??= remove(container));
    return linkOver(stream, {
      stop: removeOnce,
      cleanUp: () => removeOnce().then(() => 'its container ended'),
    });
  } catch (error) {
    if (stream instanceof Duplex) stream.destroy();
    await remove(container);
    throw error;
  }
}

/** Settles once it is gone, or the engine is. */
async function remove(container: Docker.Container): Promise<void> {
  const removal = container.remove({ force: true, v: true }).catch((error: unknown) => {
    // The engine has begun to remove it by itself.
    return statusOf(error) === 409 && container.wait({ condition: 'removed' });
  });
  await inTime(removal, 20_000).catch(() => {});
}

/** A host that dies between creating a container and starting it leaves one that never ends. */
export async function removeAbandoned({ docker, nowMs }: Engine, label = LABEL): Promise<void> {
  const filters = { label: [label], status: ['created'] };
  const unstarted = await inTime(docker.listContainers({ all: true, filters })).catch(() => []);
  const abandoned = unstarted.filter(({ Created }) => nowMs - Created * 1000 > ABANDONED_MS);
  await Promise.all(abandoned.map(({ Id }) => remove(docker.getContainer(Id))));
}
