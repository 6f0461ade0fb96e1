import { chmodSync, chownSync, statSync } from 'node:fs';
import { makeWorkDir } from '../cpython/work-dir.js';
import type { SandboxSettings } from '../options.js';

// The id that distroless images give their `nonroot`. Unlike `nobody`'s, no host service has it.
const STRANGER = 65_532;

/** Makes `workDir`, and chooses a user for containers who is not root and can use these folders. */
export function prepareHostFolders(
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
