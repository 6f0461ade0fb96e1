import { createInterface } from 'node:readline';
import type Docker from 'dockerode';
import * as z from 'zod';
import { CodewrightError } from '../../core/errors.js';
import type { SandboxSettings } from '../options.js';
import { type Engine, inTime, reasonOf, statusOf } from './engine.js';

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
  const report = (doneBytes: number) =>
    onProgress({ type: 'bytes', message, doneBytes, totalBytes: sum('total') });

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
