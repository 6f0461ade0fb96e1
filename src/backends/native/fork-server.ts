import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, rmSync, statSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import * as z from 'zod';
import type { Link } from '../../kernel/backend.js';
import type { Limits } from '../../kernel/limits.js';
import { unreadableMount } from '../mounts.js';
import { dismiss, linkTo, linkToStreams } from '../process-link.js';
import { Spare } from '../spare.js';
import { type Jail, temporaryFolder, type View } from './jail.js';

/** What a fork server is started from. */
export interface ServerPlan extends View {
  jail: Jail;
  limits: Limits;
  preload: string[];
  /** The user's variables, which a package may read as it is imported. */
  env: Record<string, string> | undefined;
}

/** A fork server whose self-test has passed. */
export interface ForkServer {
  readonly limitsProcesses: boolean;
  /** Forks a kernel. Rejects if the server is gone. */
  connect(folderId?: string, baseline?: string): Promise<Link>;
  /** Kernels that it has forked live on, until their own links end. */
  close(): Promise<void>;
}

const greeting = z.object({ limitsProcesses: z.boolean(), unreadable: z.array(z.string()) });

const O_PATH = 0o10000000;
const START_TIMEOUT_MS = 60_000;

/** Starts guest/codewright_guest/native/fork_server.py. It ends when this process does. */
export async function startForkServer(plan: ServerPlan): Promise<ForkServer> {
  const folder = mkdtempSync(join(temporaryFolder(plan), 'codewright-'));
  try {
    return await startIn(folder, plan);
  } finally {
    // The socket is held open by then. With no name, nobody else can reach it or be left with it.
    rmSync(folder, { recursive: true, force: true });
    // That has looked at the socket last. Until Node has looked at something else, its `realpath`
    // leaves links unresolved, and a package that pnpm has linked is imported empty.
    statSync('/');
  }
}

async function startIn(folder: string, plan: ServerPlan): Promise<ForkServer> {
  const { jail, limits, preload } = plan;
  const { program, args, env, ...command } = await jail.describe(plan, folder);
  const settings = { ...command.settings, limits, preload };
  // In its own process group, it does not get the terminal's Ctrl-C.
  const child = spawn(program, [...args, 'native.fork_server', JSON.stringify(settings)], {
    // In one variable, so that none of them acts on bubblewrap itself.
    env: { ...env, CODEWRIGHT_ENV: JSON.stringify(plan.env ?? {}) },
    cwd: '/',
    detached: true,
  });
  const server = linkTo(child);
  const exited = new Promise((resolve) => child.on('exit', resolve).on('error', resolve));

  const timer = setTimeout(server.kill, START_TIMEOUT_MS);
  const [line] = await Promise.race([
    once(createInterface(server.output), 'line'),
    exited.then(() => []),
  ]);
  clearTimeout(timer);
  if (line === undefined) {
    server.input.end();
    throw jail.explainFailure((await server.ended).reason);
  }

  const { limitsProcesses, unreadable } = greeting.parse(JSON.parse(line));
  const socket = openSync(join(folder, 'socket'), O_PATH);
  const kernels = new Set<Link>();
  const dial = () => connect(`/proc/self/fd/${socket}`);
  const linkOver = (stream: Socket) => linkToStreams({ stdin: stream, stdout: stream });
  const spare = new Spare({ launch: () => linkOver(dial()), delayMs: 20, keepsPace: true });
  let closed: Promise<void> | undefined;
  /** A kernel has ended without a word, so the server and the spare may be dying too. */
  let isInDoubt = false;

  async function forkNow(): Promise<Link> {
    if (closed) throw new Error('it was closed');
    const stream = dial();
    await once(stream, 'connect');
    return linkOver(stream);
  }

  /** A dying server still takes connections. After one of those has ended, it refuses the next. */
  async function settleDoubt(): Promise<void> {
    const probe = linkOver(dial());
    probe.kill();
    await probe.ended;
    (await spare.take())?.kill();
    isInDoubt = false;
  }

  const close = () => {
    closed ??= (async () => {
      await spare.close();
      if (kernels.size > 0) {
        // Its first process may stay to clear up after them.
        server.input.end();
      } else {
        server.hold(true);
        dismiss(server, server.kill);
        await exited;
        server.hold(false);
      }
      closeSync(socket);
    })();
    return closed;
  };

  const [closedPath] = unreadable;
  if (closedPath) {
    await close();
    const path = plan.mounts.find(({ target }) => target === closedPath)?.source ?? closedPath;
    throw unreadableMount(path, jail.whyUnreadable);
  }
  server.hold(false);
  return {
    limitsProcesses,
    close,
    async connect(folderId, baseline = ' '.repeat(12)) {
      if (isInDoubt && !closed) await settleDoubt();
      const link = (await spare.take()) ?? (await forkNow());
      if (jail.greet) link.input.write(jail.greet(folderId));
      if (plan.baselines) link.input.write(baseline);
      spare.follow(link);
      kernels.add(link);
      void link.ended.then(() => {
        kernels.delete(link);
        isInDoubt ||= !link.output.readableDidRead;
      });
      return link;
    },
  };
}
