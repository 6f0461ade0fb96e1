import type Docker from 'dockerode';
import { CodewrightError, importOptional, messageOf, systemCodeOf } from '../../core/errors.js';
import { abortable } from '../../core/timing.js';
import { isRecord } from '../../core/values.js';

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
