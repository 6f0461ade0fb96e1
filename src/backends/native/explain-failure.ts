import { existsSync, readFileSync } from 'node:fs';
import { CodewrightError } from '../../core/errors.js';

const INSTALL_COMMANDS = [
  ['/usr/bin/apt-get', 'sudo apt-get install bubblewrap'],
  ['/usr/bin/dnf', 'sudo dnf install bubblewrap'],
  ['/usr/bin/pacman', 'sudo pacman -S bubblewrap'],
  ['/usr/bin/zypper', 'sudo zypper install bubblewrap'],
  ['/sbin/apk', 'sudo apk add bubblewrap'],
] as const;

/** Settings that keep ordinary users from user namespaces: the value that does, and one that does not. */
const NAMESPACE_SWITCHES = [
  ['kernel.apparmor_restrict_unprivileged_userns', '1', '0'],
  ['kernel.unprivileged_userns_clone', '0', '1'],
  ['user.max_user_namespaces', '0', '15000'],
] as const;

/** Why the native backend cannot be used. `auto` takes this as its cue to fall back. */
export function unavailable(reason: string): CodewrightError {
  return new CodewrightError('backend-unavailable', `The native backend cannot be used: ${reason}`);
}

/** With the command that installs it on this system. */
export function missingBubblewrap(): CodewrightError {
  const command = INSTALL_COMMANDS.find(([manager]) => existsSync(manager))?.[1];
  return unavailable(
    `bubblewrap is not installed. ${command ? `Run \`${command}\`.` : 'Install it.'}`,
  );
}

/** Adds to what a failed start printed the change that is likeliest to mend it. */
export function explainFailure(printed: string, readSetting = readSysctl): CodewrightError {
  const problem = printed.split('\n').slice(-2).join('; ');
  const blocker = NAMESPACE_SWITCHES.find(([name, blocking]) => readSetting(name) === blocking);
  const advice = blocker
    ? `This system restricts user namespaces. To allow them for all programs, run \`sudo sysctl -w ${blocker[0]}=${blocker[2]}\`.`
    : 'It needs bubblewrap 0.5 or newer and user namespaces, which containers often forbid.';
  return unavailable(`${problem}. ${advice}`);
}

function readSysctl(name: string): string | undefined {
  const path = `/proc/sys/${name.replace('.', '/')}`;
  return existsSync(path) ? readFileSync(path, 'utf8').trim() : undefined;
}
