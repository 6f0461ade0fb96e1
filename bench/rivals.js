import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { createSandbox } from 'codewright';

/**
 * The Python that `native` uses, and an environment in which it finds these packages.
 * @param {string[]} packages
 * @returns {Promise<{ executable: string, env: NodeJS.ProcessEnv }>}
 */
export async function pythonWith(packages) {
  const sandbox = await createSandbox({ backend: 'local', packages });
  const code = 'import os, sys\nfinal_answer([sys.executable, os.environ["PYTHONPATH"]])';
  const [executable, PYTHONPATH] = Object((await (await sandbox.open()).run(code)).answer?.value);
  await sandbox.close();
  return {
    executable,
    env: {
      PATH: `${PYTHONPATH.split(':')[0]}/bin:${process.env.PATH}`,
      HOME: process.env.HOME,
      PYTHONPATH,
    },
  };
}

/**
 * Starts bench/rivals.py, installing `packages` for it if they can be had.
 * @param {string[]} packages
 */
export async function startRival(packages) {
  const { executable, env } = await pythonWith(packages).catch(() => pythonWith([]));
  const script = fileURLToPath(new URL('rivals.py', import.meta.url));
  const child = spawn(executable, ['-B', script], {
    env,
    stdio: ['pipe', 'pipe', 'ignore'],
  });
  const lines = createInterface(child.stdout);

  /** @param {object} request @returns {Promise<{ ms?: number }>} */
  const ask = (request) =>
    new Promise((resolve) => {
      lines.once('line', (line) => resolve(JSON.parse(line)));
      child.stdin.write(`${JSON.stringify(request)}\n`);
    });

  return {
    ask,
    /** A job for `race`. Its time is NaN if the rival is not installed. @param {string} job */
    job: (job) => async () => (await ask({ job })).ms ?? Number.NaN,
    close: () => once(child.stdin.end() && child, 'close'),
  };
}
