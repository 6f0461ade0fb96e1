import type Docker from 'dockerode';
import type { SandboxSettings } from '../options.js';
import type { Engine } from './engine.js';

/** A kernel's folder, in a container of ours. */
export const WORKING_FOLDER = '/work';

// The supervisor, and a spare that is being replaced by another.
const OWN_PROCESSES = 3;
const ENTRY_BYTES = 4096;
const MAX_OPEN_FILES = 1024;
// Room for the time zone data, which may have to be put there.
const LEAST_SHARED_BYTES = 2 ** 20;

/** What confines a kernel's container. */
export function hostConfigOf(
  { enforces, cores }: Engine,
  settings: Pick<SandboxSettings, 'limits' | 'mounts' | 'network' | 'workDir'>,
): Docker.HostConfig {
  const { limits, mounts, network, workDir } = settings;
  const memoryBytes = limits.memoryMb * 2 ** 20;
  const diskBytes = limits.diskMb * 2 ** 20;

  return {
    AutoRemove: true,
    // The supervisor must be pid 1, where no cell can kill it.
    Init: false,
    // Its stdout is the protocol, with the user's files in it.
    LogConfig: { Type: 'none', Config: {} },
    NetworkMode: network === true ? 'bridge' : network || 'none',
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
