import { AsyncResource } from 'node:async_hooks';
import { CodewrightError } from '../core/errors.js';
import { after } from '../core/timing.js';
import { wakings } from '../runs/follow.js';
import { type Place, RunCancelled, type RunStorage } from '../runs/storage.js';
import type { Limits } from './options.js';
import { Refusal } from './refusal.js';

/** A run that the store has as queued here. Neither of its methods rejects. */
export interface Job {
  runId: string;
  user: string | undefined;
  /** Drives it until it ends or is stopped. */
  perform(signal: AbortSignal): Promise<void>;
  /** Leaves it to be resumed. */
  drop(): Promise<void>;
}

interface Running {
  job: Job;
  stop: AbortController;
  ended: Promise<void>;
}

/**
 * Which of this server's runs go now and which wait. The store's line has those of all replicas, so
 * a conversation's turns and a user's limit hold across them.
 */
export class RunQueue {
  readonly #storage: RunStorage;
  readonly #limits: Limits;
  readonly #waiting = new Map<string, Job>();
  readonly #running = new Set<Running>();
  /** The users of the runs that have been let in, and are on their way to the store. */
  readonly #arriving = new Set<{ user: string | undefined; stored?: Promise<unknown> }>();
  readonly #dropping = new Set<Promise<void>>();
  /** When each user who has work here was last given a turn, as a count. */
  readonly #servedAt = new Map<string | undefined, number>();
  #served = 0;
  #watching: AbortController | undefined;
  #isClosed = false;

  constructor(storage: RunStorage, limits: Limits) {
    this.#storage = storage;
    this.#limits = limits;
  }

  get counts(): { running: number; queued: number } {
    return { running: this.#running.size, queued: this.#waiting.size };
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  has(runId: string): boolean {
    return this.#waiting.has(runId) || [...this.#running].some(({ job }) => job.runId === runId);
  }

  /** Throws if the server can take no run now. */
  checkRoom(): void {
    if (this.#isClosed) throw new CodewrightError('closed', 'The server is shutting down.');
    const { concurrentRuns, queuedRuns } = this.#limits;
    const count = this.#running.size + this.#waiting.size + this.#arriving.size;
    if (count < concurrentRuns + queuedRuns) return;
    const message = `The server is full, with ${concurrentRuns} running and ${queuedRuns} waiting. Try again shortly.`;
    throw new Refusal(429, 'too-many-runs', message);
  }

  /** If there is room, has `store` queue the run in the store, and then takes it. */
  async add(job: Job, store: () => Promise<void>): Promise<void> {
    this.checkRoom();
    const earlier = [...this.#arriving].filter(({ user }) => user === job.user).at(-1);
    const arrival = { user: job.user, stored: Promise.resolve() };
    // Bound, or it would have the trace and the other context of whichever run made room for it.
    const bound = { ...job, perform: AsyncResource.bind(job.perform) };
    const enter = async () => {
      if (job.user !== undefined) {
        // One at a time, or a burst would all find the same room.
        await earlier?.stored?.catch(() => {});
        await this.#checkUserRoom(job.user);
      }
      await store();
      this.#waiting.set(job.runId, bound);
    };
    arrival.stored = enter();
    this.#arriving.add(arrival);
    await arrival.stored.finally(() => this.#arriving.delete(arrival));
    await this.#watch();
  }

  /** Starts no more, and stops those that are still running after `ms`. */
  async drain(ms: number): Promise<void> {
    this.#isClosed = true;
    this.#watching?.abort();
    const deadline = after(ms, () => {
      for (const { stop } of this.#running) stop.abort(new RunCancelled());
    });
    await Promise.allSettled([...this.#arriving].map(({ stored }) => stored));
    for (const job of this.#waiting.values()) this.#drop(job);
    await Promise.all([...this.#dropping, ...[...this.#running].map(({ ended }) => ended)]);
    deadline.cancel();
  }

  async #checkUserRoom(user: string): Promise<void> {
    const { concurrentRuns, queuedRuns } = this.#limits.perUser;
    const own = (await this.#storage.line()).filter((place) => place.user === user);
    if (own.length < concurrentRuns + queuedRuns) return;
    const message = `You have ${own.length} runs under way, which is the most that a user may. Wait for one, or cancel it.`;
    throw new Refusal(429, 'too-many-runs', message);
  }

  /** Settles once it has looked at the line. It looks again at each change, while any run waits. */
  async #watch(): Promise<void> {
    this.#watching?.abort();
    if (this.#isClosed || this.#waiting.size === 0) return;
    this.#watching = new AbortController();
    const changes = wakings(this.#storage, undefined, this.#watching.signal);
    await changes.next();
    await this.#look();
    if (this.#waiting.size === 0) return void changes.return(undefined);

    void (async () => {
      for await (const _ of changes) {
        await this.#look();
        if (this.#waiting.size === 0) return;
      }
    })();
  }

  async #look(): Promise<void> {
    // A run that comes while the line is read is not in it.
    const jobs = [...this.#waiting.values()];
    const line = await this.#storage.line().catch(() => undefined);
    if (line && !this.#isClosed) this.#startFrom(jobs, line);
  }

  #startFrom(known: Job[], line: Place[]): void {
    const wanted = new Set(line.filter(({ isStopping }) => !isStopping).map(({ runId }) => runId));
    const free = mayGo(line, this.#limits.perUser.concurrentRuns);
    const jobs = known.filter((job) => this.#waiting.get(job.runId) === job);
    for (const job of jobs) if (!wanted.has(job.runId)) this.#drop(job);

    const ready = jobs.filter(({ runId }) => wanted.has(runId) && free.has(runId));
    while (this.#running.size < this.#limits.concurrentRuns) {
      const next = ready.sort((one, other) => this.#compare(one.user, other.user)).shift();
      if (!next) return;
      this.#start(next);
    }
  }

  /** First the user who has fewer running, and then the one who has waited longer for a turn. */
  #compare(one: string | undefined, other: string | undefined): number {
    const running = (user: string | undefined) =>
      [...this.#running].filter(({ job }) => job.user === user).length;
    const servedAt = (user: string | undefined) => this.#servedAt.get(user) ?? 0;
    return one === other ? 0 : running(one) - running(other) || servedAt(one) - servedAt(other);
  }

  #start(job: Job): void {
    this.#waiting.delete(job.runId);
    this.#servedAt.set(job.user, ++this.#served);
    const stop = new AbortController();
    const ended = job.perform(stop.signal).finally(() => {
      this.#running.delete(running);
      this.#forget(job.user);
      void this.#watch();
    });
    const running = { job, stop, ended };
    this.#running.add(running);
  }

  #drop(job: Job): void {
    this.#waiting.delete(job.runId);
    this.#forget(job.user);
    const dropped = job.drop().finally(() => this.#dropping.delete(dropped));
    this.#dropping.add(dropped);
  }

  #forget(user: string | undefined): void {
    const jobs = [...this.#waiting.values(), ...[...this.#running].map(({ job }) => job)];
    if (!jobs.some((job) => job.user === user)) this.#servedAt.delete(user);
  }
}

/** The runs in a line that wait neither for an earlier turn nor for their user's other runs. */
export function mayGo(line: readonly Place[], perUser: number): Set<string> {
  const conversations = new Set<string>();
  const counts = new Map<string, number>();
  const free = new Set<string>();
  for (const { runId, conversation, user } of line) {
    if (conversation !== null && conversations.has(conversation)) continue;
    if (conversation !== null) conversations.add(conversation);
    const count = user === null ? 0 : (counts.get(user) ?? 0);
    if (user !== null) counts.set(user, count + 1);
    if (count < perUser) free.add(runId);
  }
  return free;
}
