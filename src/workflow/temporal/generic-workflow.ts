/** The one Temporal workflow. It walks any graph, and leaves all of the user's code to activities. */
import {
  ActivityCancellationType,
  allHandlersFinished,
  CancellationScope,
  condition,
  continueAsNew,
  defineQuery,
  defineSignal,
  defineUpdate,
  isCancellation,
  patched,
  proxyActivities,
  rootCause,
  setHandler,
  sleep,
  workflowInfo,
} from '@temporalio/workflow';
import type { Json } from '../../core/values.js';
import type { PhaseEvent } from '../../runs/events.js';
import type { Approval, Effects, Outcome, Task, Upstream } from '../graph.js';
import { type Walked, walk } from '../walk.js';
import {
  type Activities,
  type Append,
  BULK_LINE,
  decideIn,
  type Finish,
  type HeldTask,
  type JournalPiece,
  MAX_PAYLOAD_BYTES,
  NAMES,
  type News,
  overLimit,
  PIECE_CHARS,
  type Pieces,
  type Progress,
  percentsOf,
  type Seen,
  SIZE_ADVICE,
  type Start,
  sizeOf,
} from './messages.js';

// A phase's own limits and retries are kept by the walk. These are for a worker that dies or
// stalls. One that stalls can cost three attempts: its own, and one for each poll that it left open.
const activities = proxyActivities<Activities>({
  startToCloseTimeout: '365 days',
  heartbeatTimeout: '10 seconds',
  retry: { maximumAttempts: 8, initialInterval: '200 milliseconds' },
  cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
});

// An execution may have 51,200 events, 50 MB of history, 10,000 signals and 2,000 updates. Past
// LONG it starts no more tasks, and continues as new once its own have ended. FULL cuts those off.
const LONG = { events: 10_000, bytes: 10_000_000, signals: 2000, updates: 1000 };
const FULL = { events: 45_000, bytes: 40_000_000, signals: 9500, updates: 1950 };
// One message to the server may have 4 MB, for the tasks that it starts and the updates that it answers.
const MAX_BYTES_AT_ONCE = 3_000_000;
const MAX_NEWS_BYTES = 80_000;
// Temporal allows 2,000 pending activities, and cutting these off must fit in what FULL leaves.
const MAX_TASKS_AT_ONCE = 1000;
// Ten updates may be in flight, and that of a client which has gone away stays so until there is news.
const MAX_FOLLOWERS = 8;
const MAX_ERROR_CHARS = 500;
const OUT_OF_ROOM = `The run has filled one execution's history on Temporal, and its results so far are over the 1.9 MB that the next could start with. ${SIZE_ADVICE}`;

/** Runs until the walk completes or fails, waiting for a signal at each pause. */
export async function codewrightWorkflow(start: Start): Promise<Finish | Pieces> {
  const execution = new Execution(start);
  setHandler(defineUpdate<News | Pieces, [Seen | null]>(NAMES.news), (seen) =>
    execution.news(seen),
  );
  setHandler(defineSignal<[unknown]>(NAMES.decide), (given) => execution.decide(given));
  setHandler(defineSignal<[Append]>(NAMES.append), (given) => execution.append(given));
  setHandler(defineQuery<JournalPiece, [string, number]>(NAMES.journal), (key, offset) =>
    execution.journalOf(key, offset),
  );
  setHandler(defineQuery<string, [number, number?]>(NAMES.piece), (index, key) =>
    execution.pieceOf(index, key),
  );

  const finish = await execution.run();
  return 'graph' in finish ? continueAsNew(finish) : execution.fit(finish, MAX_PAYLOAD_BYTES);
}

class Execution implements Effects {
  // As many pending activities as Temporal advises.
  readonly fanOutWidth = 500;
  readonly #start: Start;
  readonly #memory: Map<string, Json>;
  readonly #events: PhaseEvent[];
  readonly #progress: Map<string, Progress>;
  /** By the task's key. */
  readonly #held: Map<string, HeldTask>;
  /** The tasks that an activity has now, and who last wrote each one's journal. */
  readonly #writers = new Map<string, Append['writer']>();
  /** The JSON of what was too large to send: the result at 0, and news by its update's number. */
  readonly #large = new Map<number, string>();
  readonly #walking = new CancellationScope();
  readonly #used = { signals: 0, updates: 0, bytesAtOnce: 0 };
  readonly #queue = { issued: 0, served: 0 };
  #room: 'enough' | 'draining' | 'cannot-continue' | 'full' = 'enough';
  #paused: Walked | undefined;
  #pauses: number;
  #hasNewDecision = false;
  #isOver = false;

  constructor(start: Start) {
    this.#start = start;
    this.#memory = new Map(Object.entries(start.memory));
    this.#held = new Map(Object.entries(start.held ?? {}));
    this.#events = start.told?.events ?? [];
    this.#progress = new Map(start.told?.progress.map((each) => [each.phase, each]));
    this.#pauses = start.told?.pauses ?? 0;
  }

  /** Gives its result, or what the next execution is to start with. */
  async run(): Promise<Finish | Start> {
    const walked = await this.#walking
      .run(() => this.#walk())
      .catch((error: unknown) => {
        if (!isCancellation(error)) throw error;
        return undefined;
      });
    await this.#endValues(walked);
    this.#isOver = true;
    await CancellationScope.nonCancellable(() => condition(allHandlersFinished));

    const told = { events: this.#events, progress: [...this.#progress.values()] };
    if (walked?.status === 'completed') return { ...told, walked };
    if (walked?.status === 'failed' || CancellationScope.current().consideredCancelled) {
      return { ...told, walked, restart: this.#restart({ ...told, walked }) };
    }
    const error = { message: OUT_OF_ROOM };
    const failed: Walked = { status: 'failed', results: {}, phases: {}, approvals: [], error };
    return this.#continuation() ?? { ...told, walked: failed };
  }

  /** Unless another execution follows. If no worker can do it, the store keeps the values. */
  async #endValues(walked: Walked | undefined): Promise<void> {
    const { valueSet } = this.#start;
    if (valueSet === undefined) return;
    const hasEnded = walked?.status === 'completed' || walked?.status === 'failed';
    const goesOn = !hasEnded && !CancellationScope.current().consideredCancelled;
    if (goesOn && this.#continuation()) return;
    await CancellationScope.nonCancellable(() => activities.end({ valueSet })).catch(() => {});
  }

  /** What the next execution would start with, if that fits. */
  #continuation(): Start | undefined {
    const progress = [...this.#progress.values()];
    const told = { events: this.#events, progress, pauses: this.#pauses };
    const restart = this.#restart(told);
    return restart && { ...restart, told };
  }

  /** With nothing `seen`, it answers at once. */
  async news(seen: Seen | null): Promise<News | Pieces> {
    const place = ++this.#used.updates;
    this.#checkRoom();
    const hasNews = () =>
      !seen ||
      this.#isOver ||
      this.#events.length > seen.events ||
      (this.#paused !== undefined && this.#pauses > seen.pauses) ||
      percentsOf(this.#progress.values()) !== seen.progress ||
      this.#used.updates - place >= MAX_FOLLOWERS;
    await CancellationScope.nonCancellable(() => condition(hasNews));

    const news: News = {
      events: this.#events.slice(seen?.events),
      progress: [...this.#progress.values()],
      paused: this.#paused,
      pauses: this.#pauses,
    };
    return this.fit(news, MAX_NEWS_BYTES, place);
  }

  /** The value itself, or else where to fetch it. Only the latest few are kept for that. */
  fit<Value>(value: Value, maxBytes: number, key = 0): Value | Pieces {
    if (sizeOf(value) <= maxBytes) return value;
    const text = JSON.stringify(value);
    this.#large.set(key, text);
    for (const old of [...this.#large.keys()].slice(0, -MAX_FOLLOWERS)) this.#large.delete(old);
    return { pieces: Math.ceil(text.length / PIECE_CHARS), execution: workflowInfo().runId, key };
  }

  pieceOf(index: number, key = 0): string {
    const text = this.#large.get(key);
    if (text === undefined) throw new Error('That news is no longer kept. Ask again.');
    return text.slice(index * PIECE_CHARS, (index + 1) * PIECE_CHARS);
  }

  decide(given: unknown): void {
    this.#used.signals += 1;
    decideIn(this.#held.values(), given);
    this.#hasNewDecision = true;
  }

  append({ key, writer, at, text }: Append): void {
    this.#used.signals += 1;
    const [held, last] = [this.#held.get(key), this.#writers.get(key)];
    const isLatest = last && (writer[0] - last[0] || writer[1] - last[1]) >= 0;
    if (held && isLatest && at <= held.journal.length) {
      held.journal = held.journal.slice(0, at) + text;
      this.#writers.set(key, writer);
    }
    this.#checkRoom();
  }

  journalOf(key: string, offset: number): JournalPiece {
    const { journal = '', decisions = {} } = this.#held.get(key) ?? {};
    const end = offset + PIECE_CHARS;
    return { text: journal.slice(offset, end), isLast: end >= journal.length, decisions };
  }

  async perform(task: Task, upstream: Upstream): Promise<Outcome> {
    const { key } = task;
    const before = this.#held.get(key);
    if (before?.approvals.length && !isDecided(before)) return { approvals: before.approvals };
    // Before any weighing, as all that is left of a fan-out comes through here at once.
    if (this.#isDraining) return { approvals: [] };

    const results = Object.fromEntries(
      upstream.names().map((name) => [name, upstream.get(name) ?? null]),
    );
    const { fingerprint, valueSet } = this.#start;
    const call = { fingerprint, task, results, isNew: !before, valueSet };
    const bytes = sizeOf(call);
    const refusal = overLimit('Its input and the results before it', bytes);
    if (refusal) return { error: refusal, isFinal: true };

    const used = this.#used;
    const fits = () => used.bytesAtOnce + bytes <= MAX_BYTES_AT_ONCE;
    const isCrowded = () => this.#writers.size >= MAX_TASKS_AT_ONCE;
    while (!fits()) await condition(fits);
    if (isCrowded() && patched('limits-tasks')) {
      // One at a time: waking thousands for each free place would outlast a workflow task.
      const ticket = this.#queue.issued++;
      await condition(() => this.#queue.served === ticket && !isCrowded() && fits());
      this.#queue.served += 1;
    }
    this.#checkRoom();
    if (this.#isDraining) return { approvals: [] };

    // It keeps its approvals meanwhile, so that a decision which comes late still finds its call.
    const held = before ?? { journal: '', decisions: {}, approvals: [] };
    this.#held.set(key, held);
    this.#writers.set(key, [0, 0]);
    used.bytesAtOnce += bytes;
    try {
      // In a history from Codewright 0.1, a task that paused gives its journal with its outcome.
      const { journal, ...outcome } = await activities.perform(call);
      if (!('approvals' in outcome)) this.#held.delete(key);
      else this.#held.set(key, pausedAgain(held, outcome.approvals, journal));
      return outcome;
    } catch (error) {
      if (held.journal === '') this.#held.delete(key);
      if (isCancellation(error)) throw error;
      return { error: `No worker could finish it: ${rootCause(error)}`, wasCutOff: true };
    } finally {
      used.bytesAtOnce -= bytes;
      this.#writers.delete(key);
    }
  }

  release(scope: string[], names?: string[]): Promise<string | undefined> {
    const released = CancellationScope.nonCancellable(() => activities.release({ scope, names }));
    return released.then(({ error }) => error, rootCause);
  }

  recall(key: string): Json | undefined {
    return this.#memory.get(key);
  }

  remember(key: string, value: Json): void {
    this.#memory.set(key, value);
  }

  tell(event: PhaseEvent): void {
    if (event.type === 'phase-progress') {
      this.#progress.set(event.phase, event);
      return;
    }
    const error = 'error' in event && event.error?.slice(0, MAX_ERROR_CHARS);
    // A walk that follows a full history enters the phases that were under way again.
    const last = this.#events.findLast(({ phase }) => phase === event.phase);
    if (this.#start.told && event.type === 'phase-start' && last?.type === 'phase-start') return;
    this.#events.push({ ...event, ...(error && { error }) });
  }

  sleep(ms: number): Promise<void> {
    return sleep(ms);
  }

  /** Ends as `paused` only to continue as new. */
  async #walk(): Promise<Walked> {
    for (;;) {
      this.#hasNewDecision = false;
      const walked = await walk(this.#start.graph, this.#start.input, this);
      if (walked.status !== 'paused' || this.#room === 'full') return walked;
      // A walk may pause before it reaches a decided task, and the next would only do the same.
      const mayGoOn = () => this.#hasNewDecision && [...this.#held.values()].some(isDecided);

      if (!mayGoOn() && !this.#isDraining) {
        this.#paused = walked;
        this.#pauses += 1;
        await condition(() => mayGoOn() || this.#isDraining);
        this.#paused = undefined;
      }
      if (this.#isDraining && this.#continuation()) return walked;
      if (this.#isDraining) this.#room = 'cannot-continue';
    }
  }

  get #isDraining(): boolean {
    return this.#room === 'draining';
  }

  #checkRoom(): void {
    const { historyLength, historySize } = workflowInfo();
    const { signals, updates, bytesAtOnce } = this.#used;
    const isPast = (limits: typeof LONG) =>
      historyLength > limits.events ||
      historySize + bytesAtOnce > limits.bytes ||
      signals > limits.signals ||
      updates > limits.updates;
    if (!isPast(LONG) || !patched('continues-as-new')) return;

    if (this.#room === 'enough') this.#room = this.#continuation() ? 'draining' : 'cannot-continue';
    if (!isPast(FULL)) return;
    this.#room = 'full';
    this.#walking.cancel();
  }

  /** What a later execution needs, if it fits in one payload with what goes `beside` it. */
  #restart(beside: object): Start | undefined {
    const { graph, fingerprint, input, valueSet } = this.#start;
    // A finished fan-out's items are all in its result.
    const needed = [...this.#memory].filter(
      ([key]) => !key.includes('#') || !this.#memory.has(key.split('#')[0] ?? ''),
    );
    const start = { graph, fingerprint, input, valueSet, memory: Object.fromEntries(needed) };

    // Agents can go on without their files and variables, but never without their calls.
    const whole = [...this.#held];
    return [whole, whole.map(([key, held]) => [key, withoutBulk(held)] as const)]
      .map((held) => ({ ...start, held: Object.fromEntries(held) }))
      .find((restart) => sizeOf({ ...beside, restart }) <= MAX_PAYLOAD_BYTES);
  }
}

/** Whether any of its calls has been decided since it paused. */
function isDecided({ decisions }: HeldTask): boolean {
  return Object.keys(decisions).length > 0;
}

/** A decision on a call that still waits came too late for the worker, so it is kept for the next. */
function pausedAgain(held: HeldTask, approvals: Approval[], journal = held.journal): HeldTask {
  const late = Object.entries(held.decisions).filter(([id]) =>
    approvals.some((call) => call.id === id),
  );
  const keepsLate = late.length > 0 && patched('keeps-late-decisions');
  return { journal, approvals, decisions: keepsLate ? Object.fromEntries(late) : {} };
}

function withoutBulk(held: HeldTask): HeldTask {
  const lines = held.journal.split('\n').filter((line) => !line.startsWith(BULK_LINE));
  return { ...held, journal: lines.join('\n') };
}
