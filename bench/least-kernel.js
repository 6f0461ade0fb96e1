/** The host's side of bench/least_kernel.py, which is the floor of the latency rows. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { z } from 'zod';
import { pythonWith } from './rivals.js';

const TIMEOUT_MS = 30_000;
const checkedReply = z.object({ value: z.string().optional(), files: z.array(z.string()) });

/**
 * Like a sandbox, whose kernels have one tool, `echo`. With `duties`, an `open` is answered by its
 * kernel, and each cell has a time limit and a checked reply.
 * @param {('duties' | 'rehearse')[]} traits
 */
export async function startLeastKernels(...traits) {
  const { executable } = await pythonWith([]);
  const folder = mkdtempSync(join(tmpdir(), 'codewright-bench-'));
  const path = join(folder, 'socket');
  const script = fileURLToPath(new URL('least_kernel.py', import.meta.url));
  const args = ['-I', '-S', '-B', script, path, ...traits.map((trait) => `--${trait}`)];
  const server = spawn(executable, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  await once(server.stdout, 'data');

  const hasDuties = traits.includes('duties');
  let next = connectTo(path, hasDuties);
  const prepare = () => {
    next = connectTo(path, hasDuties);
  };
  return {
    pid: Number(server.pid),
    /** Gives the kernel that was made ahead. Unless `isBusy`, the next waits until that has ended. */
    async open({ isBusy = true } = {}) {
      const kernel = next;
      if (isBusy) prepare();
      else void kernel.closed.then(prepare);
      if (hasDuties) await kernel.run(undefined);
      return kernel;
    },
    async close() {
      await next.close();
      await once(server.stdin.end() && server, 'close');
      rmSync(folder, { recursive: true });
    },
  };
}

/** @param {string} path @param {boolean} hasDuties */
function connectTo(path, hasDuties) {
  const socket = connect(path);
  const closed = once(socket, 'close');
  /** @type {(reply: { value?: string }) => void} */
  let finish = () => {};
  socket.on('data', (data) => {
    const reply = JSON.parse(data.toString());
    if (reply.echo) socket.write(JSON.stringify({ value: reply.echo.n }));
    else finish(reply);
  });
  void closed.then(() => finish({}));

  /** @param {string | undefined} code @returns {Promise<{ value?: string | undefined }>} */
  const ask = (code) =>
    new Promise((resolve) => {
      finish = resolve;
      socket.write(JSON.stringify({ code }));
    });
  /** @type {typeof ask} */
  const askDutifully = async (code) => {
    const asked = ask(code);
    const timer = setTimeout(() => socket.end(), TIMEOUT_MS);
    const reply = await asked;
    clearTimeout(timer);
    return checkedReply.parse(reply);
  };
  return { closed, run: hasDuties ? askDutifully : ask, close: () => socket.end() && closed };
}
