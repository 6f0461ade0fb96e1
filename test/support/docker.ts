import { chmodSync, realpathSync } from 'node:fs';
import Docker from 'dockerode';
import { testImage } from './docker-setting.js';
import { scratchFolder } from './scratch.js';

export function engine(): Docker {
  testImage();
  return new Docker();
}

/** One sandbox's containers, told from those of tests that run beside it by a folder it mounts. */
export async function containersWith(mountSource: string): Promise<Docker.ContainerInfo[]> {
  const filters = { label: ['codewright.sandbox'] };
  const ours = await engine().listContainers({ all: true, filters });
  return ours.filter(({ Mounts }) => Mounts.some(({ Source }) => Source === mountSource));
}

export function readableFolder(): string {
  const folder = realpathSync(scratchFolder());
  chmodSync(folder, 0o755);
  return folder;
}

/** The command lines of a container's processes. */
export async function commandsIn(id: string): Promise<string[]> {
  const { Processes } = await engine().getContainer(id).top();
  return Processes.map((row: string[]) => row.at(-1));
}
