/** What the server tells its operator: a structured log, and OpenTelemetry metrics. */
import { type BatchObservableCallback, metrics } from '@opentelemetry/api';
import { openKernels } from '../backends/sandbox.js';
import { messageOf } from '../core/errors.js';
import { packageVersion } from '../core/paths.js';
import { printableJson } from '../core/text.js';
import { fieldOf } from '../core/unknown-values.js';
import type { RunEvent } from '../runs/events.js';
import type { RunSummary } from '../runs/storage.js';

/** An error, and what led to it. */
export interface LoggedError {
  message: string;
  code?: string;
  stack?: string;
  cause?: LoggedError;
}

/** One line of the log. No task, answer or file is ever in it, but an error may quote one. */
export interface LogEntry {
  /** In ISO 8601. */
  time: string;
  level: 'info' | 'error';
  /** `fault` is a failure of the server's own. */
  event: 'request' | 'run-start' | 'run-end' | 'fault';
  runId?: string | undefined;
  user?: string | undefined;
  method?: string;
  path?: string;
  /** That of a response, or of a run. */
  status?: number | string;
  /** How long a run has waited to start. */
  queuedMs?: number;
  durationMs?: number;
  tokens?: number;
  error?: LoggedError;
}

interface MonitorOptions {
  log: ((entry: LogEntry) => void) | undefined;
  onError: ((error: unknown, about: { runId?: string }) => void) | undefined;
  /** Takes API keys out of JSON. */
  hide(json: string): string;
  counts(): { running: number; queued: number };
}

const MAX_CAUSES = 5;
const SECONDS = [0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600];

/** Writes an entry to stderr, as one line of JSON. */
export function printEntry(entry: LogEntry): void {
  process.stderr.write(`${printableJson(entry)}\n`);
}

/** One server's log and instruments. */
export class Monitor {
  readonly #options: MonitorOptions;
  readonly #meter = metrics.getMeter('codewright', packageVersion());
  readonly #duration = this.#seconds(
    'codewright.run.duration',
    'Runs, from their start to their end or pause',
  );
  readonly #wait = this.#seconds('codewright.queue.wait', 'How long runs have waited to start');
  readonly #refused = this.#meter.createCounter('codewright.requests.refused', {
    unit: '{request}',
    description: 'Requests that were over a limit',
  });
  readonly #tokens = this.#meter.createCounter('codewright.tokens', {
    unit: '{token}',
    description: 'Tokens that models have read and written',
  });
  readonly #levels = {
    running: this.#level('codewright.runs.active', '{run}', 'Runs that are at work'),
    queued: this.#level('codewright.queue.size', '{run}', 'Runs that wait to start'),
    kernels: this.#level('codewright.kernels.open', '{kernel}', 'Kernels, whether at work or idle'),
  };

  constructor(options: MonitorOptions) {
    this.#options = options;
    this.#meter.addBatchObservableCallback(this.#observe, Object.values(this.#levels));
  }

  request(entry: Pick<LogEntry, 'method' | 'path' | 'status' | 'durationMs' | 'user'>): void {
    this.#log({ level: 'info', event: 'request', ...entry });
  }

  refused(code: string): void {
    this.#refused.add(1, { 'error.type': code });
  }

  fault(error: unknown, about: Pick<LogEntry, 'runId' | 'method' | 'path' | 'user'>): void {
    this.#log({ level: 'error', event: 'fault', ...about }, { error });
  }

  /** Follows a run from now on. */
  runStarted({ runId, user, workflow, agent }: RunSummary, queuedMs: number) {
    const kind = { 'codewright.workflow.name': workflow, 'gen_ai.agent.name': agent };
    const started = performance.now();
    let tokens = 0;
    this.#wait.record(queuedMs / 1000, kind);
    this.#log({ level: 'info', event: 'run-start', runId, user, queuedMs: Math.round(queuedMs) });

    return {
      onEvent: (event: RunEvent) => {
        if (!('usage' in event)) return;
        tokens += event.usage.totalTokens;
        this.#tokens.add(event.usage.inputTokens, { ...kind, 'gen_ai.token.type': 'input' });
        this.#tokens.add(event.usage.outputTokens, { ...kind, 'gen_ai.token.type': 'output' });
      },
      end: (status: string, failure?: { error: unknown }) => {
        const durationMs = Math.round(performance.now() - started);
        this.#duration.record(durationMs / 1000, { ...kind, 'codewright.run.status': status });
        const level = failure ? 'error' : 'info';
        this.#log({ level, event: 'run-end', runId, user, status, durationMs, tokens }, failure);
      },
    };
  }

  close(): void {
    this.#meter.removeBatchObservableCallback(this.#observe, Object.values(this.#levels));
  }

  readonly #observe: BatchObservableCallback = (result) => {
    const { running, queued } = this.#options.counts();
    result.observe(this.#levels.running, running);
    result.observe(this.#levels.queued, queued);
    result.observe(this.#levels.kernels, openKernels());
  };

  #log(given: Omit<LogEntry, 'time'>, failure?: { error: unknown }): void {
    const { log, onError, hide } = this.#options;
    const error = failure && JSON.parse(hide(JSON.stringify(describe(failure.error))));
    const entry = { time: new Date().toISOString(), ...given, ...(error && { error }) };
    try {
      if (log) log(entry);
      else if (failure && !onError) printEntry(entry);
      if (failure) onError?.(failure.error, given.runId ? { runId: given.runId } : {});
    } catch {
      // A logger that fails must not take the run or the server with it.
    }
  }

  #seconds(name: string, description: string) {
    const advice = { explicitBucketBoundaries: SECONDS };
    return this.#meter.createHistogram(name, { unit: 's', description, advice });
  }

  #level(name: string, unit: string, description: string) {
    return this.#meter.createObservableUpDownCounter(name, { unit, description });
  }
}

function describe(error: unknown, depth = 0): LoggedError {
  const [code, stack, cause] = ['code', 'stack', 'cause'].map((name) => fieldOf(error, name));
  return {
    message: messageOf(error),
    ...(typeof code === 'string' && { code }),
    ...(typeof stack === 'string' && { stack }),
    ...(cause !== undefined && depth < MAX_CAUSES && { cause: describe(cause, depth + 1) }),
  };
}
