// A backend of your own: each kernel runs in a jail that bubblewrap makes. Linux only.
// Any command that passes on stdin and stdout can take its place, such as nsjail, podman or ssh.
import { execFileSync, spawn } from 'node:child_process';
import { createSandbox, startRunner } from 'codewright';

const python = '/usr/bin/python3';
const version = 'import platform; print(platform.python_version(), end="")';

// No network, no other process, and of this machine's files only its programs, read-only.
const jail = [
  ...['--unshare-all', '--uid', '65534', '--cap-drop', 'ALL', '--die-with-parent'],
  ...['/usr', '/bin', '/lib', '/lib64'].flatMap((path) => ['--ro-bind-try', path, path]),
  ...['--proc', '/proc', '--dev', '/dev', '--tmpfs', '/tmp', '--remount-ro', '/'],
];
// None of this process's keys, and in a session of its own, away from the terminal.
const options = { env: { PATH: '/usr/bin:/bin', HOME: '/tmp' }, detached: true };

/** @type {import('codewright').Backend} */
export const backend = {
  name: 'jail',
  pythonVersion: execFileSync(python, ['-c', version], { encoding: 'utf8' }),
  // The jail gives the first two, and the runner the rest.
  capabilities: [
    'confinement',
    'shell',
    'restore',
    'threads',
    'subprocess',
    'time-limit',
    'memory-limit',
    'cpu-limit',
  ],
  launch: (request) =>
    startRunner(request, (command) => spawn('bwrap', [...jail, ...command], options), { python }),
};

// Only when this file is run, so that a program can import the backend.
if (process.argv[1] === import.meta.filename) {
  const sandbox = await createSandbox({ backend });
  const kernel = await sandbox.open();
  const { value } = await kernel.run('6 * 7');
  console.log(sandbox.backend, value);
  await sandbox.close();
}
