/** Reaching a Docker engine, and getting images onto it. */

import { createInterface } from 'node:readline';
import type Docker from 'dockerode';
import * as z from 'zod';
import { CodewrightError, importOptional, messageOf, systemCodeOf } from '../../core/errors.js';
import { tellWaiting } from '../../core/progress.js';
import { abortable } from '../../core/timing.js';
import { isRecord } from '../../core/values.js';
import type { SandboxSettings } from '../options.js';

/** A Docker engine that has answered. */
export interface Engine {
  docker: Docker;
  /** Where it is, for messages. */
  address: string;
  cores: number;
  /** The limits that its Linux lets it set. */
  enforces: { memory: boolean; swap: boolean; cpu: boolean; processes: boolean };
  /** Its own clock when it answered, which may differ from this machine's. */
  nowMs: number;
}

const GREETING_TIMEOUT_MS = 15_000;
const REQUEST_TIMEOUT_MS = 60_000;

/** Reaches the engine that `DOCKER_HOST` names, or else the machine's own. */
export async function connectToEngine(signal: AbortSignal | undefined): Promise<Engine> {
  const { default: Dockerode } = await importOptional(() => import('dockerode'), {
    install: 'dockerode',
    neededBy: 'The docker backend',
  });
  const address = process.env.DOCKER_HOST?.replace(/(?<=\/\/)[^/]*@/, '') || 'its default socket';

  const greet = async (): Promise<Engine> => {
    const docker = new Dockerode();
    const info = await inTime(docker.info(), GREETING_TIMEOUT_MS);
    if (info.OSType !== 'linux') throw new Error('what answered runs no Linux containers');
    const enforces = {
      memory: info.MemoryLimit === true,
      swap: info.SwapLimit === true,
      cpu: info.CpuCfsQuota === true,
      processes: info.PidsLimit === true,
    };
    return { docker, address, cores: info.NCPU, enforces, nowMs: Date.parse(info.SystemTime) };
  };
  const greeted = greet().catch((cause: unknown) => {
    throw unreachable(address, cause);
  });
  return abortable(greeted, signal);
}

/** Waits for a request to the engine, but not for ever. */
export function inTime<Result>(
  request: Promise<Result>,
  limitMs = REQUEST_TIMEOUT_MS,
): Promise<Result> {
  const limit = new AbortController();
  const late = () => limit.abort(new Error(`the engine did not answer in ${limitMs / 1000} s`));
  const timer = setTimeout(late, limitMs).unref();
  return abortable(request, limit.signal).finally(() => clearTimeout(timer));
}

/** The HTTP status with which the engine refused a request. */
export function statusOf(error: unknown): unknown {
  return isRecord(error) ? error.statusCode : undefined;
}

/** The engine's own words for a failure. */
export function reasonOf(error: unknown): string {
  return messageOf(error)
    .replace(/^\(HTTP code \d+\) .*? - /, '')
    .replace(/[.\s]+$/, '');
}

function unreachable(address: string, cause: unknown): CodewrightError {
  const advice =
    systemCodeOf(cause) === 'EACCES'
      ? 'Your user may not use its socket. Join the docker group, or use a rootless engine.'
      : 'Start Docker, or set DOCKER_HOST to the endpoint that `docker context ls` shows. The default backend needs no Docker.';
  const message = `No Docker engine answers at ${address}: ${reasonOf(cause)}. ${advice}`;
  return new CodewrightError('backend-unavailable', message, { cause });
}

type Watchers = Pick<SandboxSettings, 'onProgress' | 'signal'>;

const pullEvent = z.object({
  id: z.string().optional(),
  status: z.string().optional(),
  error: z.string().optional(),
  progressDetail: z.object({ current: z.number(), total: z.number() }).partial().optional(),
});

/** Describes an image, first pulling it if the engine lacks it. */
export async function obtainImage(
  { docker }: Engine,
  name: string,
  watchers: Watchers,
): Promise<Docker.ImageInspectInfo> {
  const inspect = () => inTime(docker.getImage(name).inspect());
  try {
    return await inspect().catch(async (error: unknown) => {
      if (statusOf(error) !== 404) throw error;
      await pull(docker, name, watchers);
      return inspect();
    });
  } catch (cause) {
    watchers.signal?.throwIfAborted();
    const problem = `The image ${name} is not on the engine, and could not be pulled`;
    const advice = `Check its name. If it needs a login, run \`docker pull ${name}\` yourself.`;
    throw new CodewrightError('backend-unavailable', `${problem}: ${reasonOf(cause)}. ${advice}`, {
      cause,
    });
  }
}

async function pull(docker: Docker, name: string, { onProgress, signal }: Watchers): Promise<void> {
  const message = `Pulling ${name}`;
  onProgress({ type: 'notice', message: `${message}…` });
  const input = await docker.pull(name, { abortSignal: signal });

  const layers = new Map<string, { current: number; total: number }>();
  const sum = (field: 'current' | 'total') =>
    [...layers.values()].reduce((bytes, layer) => bytes + layer[field], 0);
  const report = (doneBytes: number) => {
    const totalBytes = sum('total');
    onProgress({ type: 'bytes', message, doneBytes, totalBytes });
    tellWaiting({ message: "Downloading the sandbox's image", doneBytes, totalBytes });
  };

  // A failure part of the way through comes as an event, after a status of 200.
  for await (const line of createInterface({ input })) {
    const { id, status, error, progressDetail } = pullEvent.parse(JSON.parse(line || '{}'));
    if (error) throw new Error(error);

    const { current = 0, total } = progressDetail ?? {};
    if (!id || !total) continue;
    layers.set(id, { current: status === 'Downloading' ? current : total, total });
    // The total grows as layers begin, so only the end of the stream is the end.
    report(Math.min(sum('current'), sum('total') - 1));
  }
  if (layers.size > 0) report(sum('total'));
}
