import { randomUUID } from 'node:crypto';
import { chmodSync, chownSync, statSync } from 'node:fs';
import { Duplex, Transform } from 'node:stream';
import type Docker from 'dockerode';
import type { Link } from '../../kernel/backend.js';
import { gitSettings, guestCommand, makeWorkDir, variablesBeside } from '../cpython/guest.js';
import type { SandboxSettings } from '../options.js';
import { type Engine, inTime, obtainImage, statusOf } from './engine.js';
import type { Place } from './place.js';
import { linkOver } from './stream-link.js';

const DEFAULT_IMAGE = 'python:3.12-slim';
/** On every container of ours. Its value is the same for all those of one sandbox. */
const LABEL = 'codewright.sandbox';
const WORKING_FOLDER = '/work';
/** Where a container finds the copy of a workspace that its own is made from. */
const BASELINE = '/.codewright-baseline';
const MAX_COPIERS = 4;
const ABANDONED_MS = 60_000;

/** A new container for each kernel, which the engine removes when its input ends. */
export async function inOwnContainers(engine: Engine, settings: SandboxSettings): Promise<Place> {
  const { image: name = DEFAULT_IMAGE, limits, mounts, network } = settings;
  const [image] = await Promise.all([obtainImage(engine, name, settings), removeAbandoned(engine)]);
  const { workDir, user } = prepareHostFolders(settings, image.Config?.User);

  const hostConfig = hostConfigOf(engine, { ...settings, workDir });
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
  const targets = mounts.map(({ target }) => target);
  const tasks = {
    probe: ['container.probe', { mounts: targets, workDir: chosenFolder }],
    kernel: [
      'container.own',
      { limits, folder: WORKING_FOLDER, scratch, mounts: targets, gitSettings: gitSettings() },
    ],
  } as const;
  // Copying from a mount is far quicker than being sent the files, but not through a virtual
  // machine, and on little CPU it could outlast a request. A guest that owned the files could take
  // leases on them, which would hold up the host.
  let mountsBaseline =
    process.platform === 'linux' &&
    limits.cpus >= 1 &&
    user.startsWith(`${STRANGER}:`) &&
    process.getuid?.() !== STRANGER;

  return {
    title: `the image ${name}`,
    capabilities: [
      'confinement',
      !workDir && 'disk-limit',
      engine.enforces.memory && 'memory-limit',
      engine.enforces.cpu && 'cpu-limit',
      engine.enforces.processes && 'process-limit',
      hostConfig.NetworkMode !== 'none' && 'network',
    ],
    workDir,

    async start(what, { python, source, baseline }) {
      const [module, task] = tasks[what];
      const runWith = (HostConfig: Docker.HostConfig, more?: object) =>
        run(
          engine.docker,
          {
            ...options,
            HostConfig,
            name: `codewright-${randomUUID()}`,
            Entrypoint: guestCommand(python, module, { ...task, ...more }),
            Cmd: [],
          },
          hostConfig.NanoCpus,
        );

      let link: Link | undefined;
      if (baseline && mountsBaseline) {
        const Mounts = [...(hostConfig.Mounts ?? []), bind(baseline, BASELINE, { ReadOnly: true })];
        // The copy is our own work, so it may have more CPU than the code will.
        const copiers = Math.min(engine.cores, MAX_COPIERS);
        const NanoCpus = hostConfig.NanoCpus && Math.max(hostConfig.NanoCpus, copiers * 1e9);
        const copying = { baseline: BASELINE, copiers };
        link = await runWith({ ...hostConfig, Mounts, NanoCpus }, copying).catch((error) => {
          if (statusOf(error) === undefined) throw error;
          // The engine may not see this machine's files.
          mountsBaseline = false;
          return undefined;
        });
      }
      link ??= await runWith(hostConfig);
      link.input.write(source);
      return link;
    },
  };
}

/** `NanoCpus` is what it is to have from its first reply on, and so before it is sent any code. */
async function run(
  docker: Docker,
  options: Docker.ContainerCreateOptions & { name: string },
  NanoCpus: number | undefined,
): Promise<Link> {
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
    const link = linkOver(stream, {
      stop: removeOnce,
      cleanUp: () => removeOnce().then(() => 'its container ended'),
    });
    if (options.HostConfig?.NanoCpus === NanoCpus) return link;

    let limited: Promise<unknown> | undefined;
    const held = new Transform({
      transform(chunk, _encoding, done) {
        limited ??= inTime(container.update({ NanoCpus }));
        limited.then(() => done(null, chunk), link.kill);
      },
    });
    return { ...link, output: link.output.pipe(held) };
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

// The supervisor, and a spare that is being replaced by another.
const OWN_PROCESSES = 3;
const ENTRY_BYTES = 4096;
const MAX_OPEN_FILES = 1024;
// Room for the time zone data, which may have to be put there.
const LEAST_SHARED_BYTES = 2 ** 20;

/** What confines a kernel's container. */
function hostConfigOf(
  { enforces, cores }: Engine,
  { limits, mounts, network, workDir }: SandboxSettings,
): Docker.HostConfig {
  const memoryBytes = limits.memoryMb * 2 ** 20;
  const diskBytes = limits.diskMb * 2 ** 20;

  return {
    AutoRemove: true,
    // The supervisor must be pid 1, where no cell can kill it.
    Init: false,
    // Its stdout is the protocol, with the user's files in it.
    LogConfig: { Type: 'none', Config: {} },
    NetworkMode: network === true ? 'bridge' : typeof network === 'string' ? network : 'none',
    ReadonlyRootfs: true,
    CapDrop: ['ALL'],
    SecurityOpt: ['no-new-privileges'],
    IpcMode: 'private',

    ...(enforces.memory && { Memory: memoryBytes }),
    ...(enforces.memory && enforces.swap && { MemorySwap: memoryBytes }),
    ...(enforces.cpu && { NanoCpus: Math.round(Math.min(limits.cpus, cores) * 1e9) }),
    ...(enforces.processes && { PidsLimit: limits.processes + OWN_PROCESSES }),
    Ulimits: [{ Name: 'nofile', Soft: MAX_OPEN_FILES, Hard: MAX_OPEN_FILES }],

    // Files are held in memory. These together come to 7/8 of it at most.
    Tmpfs: {
      ...(!workDir && { [WORKING_FOLDER]: memoryFolder(diskBytes) }),
      '/tmp': memoryFolder(diskBytes / 2),
      '/dev/shm': memoryFolder(Math.max(diskBytes / 4, LEAST_SHARED_BYTES)),
    },
    Mounts: [
      ...mounts.map(({ source, target }) => bind(source, target, { ReadOnly: true })),
      ...(workDir ? [bind(workDir, WORKING_FOLDER, { ReadOnly: false })] : []),
    ],
  };
}

function memoryFolder(bytes: number): string {
  return `rw,exec,nosuid,nodev,mode=1777,size=${bytes},nr_inodes=${bytes / ENTRY_BYTES}`;
}

function bind(source: string, target: string, access: { ReadOnly: boolean }): Docker.MountSettings {
  // Before Docker 25, what is mounted under a read-only mount would stay writable.
  const options = { Propagation: 'rprivate', NonRecursive: access.ReadOnly } as const;
  return { Type: 'bind', Source: source, Target: target, BindOptions: options, ...access };
}

// The id that distroless images give their `nonroot`. Unlike `nobody`'s, no host service has it.
const STRANGER = 65_532;

/** Makes `workDir`, and chooses a user for containers who is not root and can use these folders. */
function prepareHostFolders(
  settings: SandboxSettings,
  imageUser: string | undefined,
): { workDir: string | undefined; user: string } {
  const workDir = settings.workDir && makeWorkDir(settings.workDir);
  const paths = [...(workDir ? [workDir] : []), ...settings.mounts.map(({ source }) => source)];
  if (paths.length === 0 && imageUser && !/^(root|0+)(:|$)/.test(imageUser)) {
    return { workDir, user: imageUser };
  }

  const self = { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 };
  const candidates = paths.length > 0 ? [self, ...paths.map((path) => statSync(path))] : [];
  const owner = candidates.find(({ uid }) => uid !== 0);
  const group = owner?.gid || STRANGER;
  if (workDir && process.getuid?.() === 0) letGroupWrite(workDir, group, settings);
  return { workDir, user: `${owner?.uid ?? STRANGER}:${group}` };
}

/** A folder that only root can write to would be of no use. What is in it stays as it is. */
function letGroupWrite(folder: string, group: number, { onProgress }: SandboxSettings): void {
  const { uid, gid, mode } = statSync(folder);
  const isOpen = (mode & 0o007) === 0o007 || (gid === group && (mode & 0o070) === 0o070);
  if (uid !== 0 || isOpen) return;

  chownSync(folder, uid, group);
  chmodSync(folder, mode | 0o070);
  const message = `Kernels do not run as root, so their group, ${group}, can now write to ${folder}.`;
  onProgress({ type: 'notice', message });
}
