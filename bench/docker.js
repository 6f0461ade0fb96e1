import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { createSandbox } from 'codewright';
import { compare, race, runChecked } from './measure.js';
import { openRunClose } from './native.js';

const PRINT = ['python3', '-c', 'print(1 + 1)'];

/** @param {string[]} args */
const docker = async (...args) => (await promisify(execFile)('docker', args)).stdout.trim();

/** @param {string[]} args */
async function dockerChecked(...args) {
  const printed = await docker(...args, ...PRINT);
  if (printed !== '2') throw new Error(`docker ${args[0]} printed ${printed}`);
}

/** @returns {Promise<import('./measure.js').Row[]>} */
export async function benchDocker() {
  const { DOCKER_HOST, CODEWRIGHT_TEST_IMAGE: image } = process.env;
  if (!DOCKER_HOST || !image) {
    console.log('\nThe docker rows need DOCKER_HOST and CODEWRIGHT_TEST_IMAGE.');
    return [];
  }

  const run = ['run', '--rm', '--network', 'none'];
  const container = await docker(...run, '--detach', image, 'sleep', '3600');
  const [own, attached, native] = [
    await createSandbox({ image }),
    await createSandbox({ container }),
    await createSandbox({ backend: 'native' }),
  ];
  try {
    const [kernel, guest] = [await own.open(), await attached.open()];
    const batch = async (/** @type {() => unknown} */ job) => (await race(40, { job })).job;
    const times = await race(21, {
      exec: () => dockerChecked('exec', container),
      cell: () => batch(() => runChecked(kernel)),
      attachedCell: () => batch(() => runChecked(guest)),
      run: () => dockerChecked(...run, image),
      native: () => batch(() => openRunClose(native)),
      own: () => openRunClose(own),
      reset: () => kernel.reset().then(() => runChecked(kernel)),
    });

    /** @type {Record<'exec' | 'run', [string, number]>} */
    const rival = { exec: ['`docker exec`', times.exec], run: ['`docker run`', times.run] };
    return [
      compare('A cell on an open kernel', times.cell, rival.exec, { atLeast: 10 }),
      compare('The same, in a running container', times.attachedCell, rival.exec, { atLeast: 10 }),
      compare('Open a `native` kernel, run a cell, close it', times.native, rival.run, {
        atLeast: 20,
      }),
      compare('The same with a `docker` kernel', times.own, rival.run),
      compare('`reset` and a cell', times.reset, rival.run),
    ];
  } finally {
    await Promise.all([own, attached, native].map((sandbox) => sandbox.close()));
    await docker('kill', container);
  }
}
