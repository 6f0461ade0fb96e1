import { AsyncResource } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import { CodewrightError } from '../core/errors.js';
import { LinkedStop } from '../core/timing.js';
import type { AgentEvent, RunResult } from '../runs/events.js';
import type { Tool } from '../tools/tool.js';
import { AgentCore } from './agent-core.js';
import { driveNew, driveStored } from './drive.js';
import { streamOf } from './event-stream.js';
import {
  type AgentOptions,
  type AgentToolOptions,
  checkAgentTool,
  checkResume,
  checkRun,
  type ResumeOptions,
  type RunOptions,
} from './options.js';
import { agentTool } from './team/agent-tool.js';
import { SPECIALIST } from './team/specialist.js';
import { BEHIND_TOOL } from './tracing/roster.js';
import { type Drive, traceAgent } from './tracing/trace-agent.js';

type Events<Answer> = AsyncGenerator<AgentEvent<Answer>, void, undefined>;

/** A model that solves tasks by writing code, which runs confined and can call your tools. */
export class Agent {
  readonly name: string | undefined;
  readonly description: string | undefined;
  readonly #core: AgentCore;

  /** Checks the options. Nothing is loaded or started until the first run. */
  constructor(options: AgentOptions = {}) {
    this.#core = new AgentCore(options);
    this.name = options.name;
    this.description = options.description;
  }

  get [SPECIALIST](): unknown {
    return this.#core;
  }

  /** Runs a task to its end, or to a pause. Runs may overlap: each has its own kernel. */
  run<Answer = unknown>(task: string, options?: RunOptions<Answer>): Promise<RunResult<Answer>> {
    return resultOf(this.stream(task, options));
  }

  /** Runs a task as events, the last of which holds the result. Leaving early aborts the run. */
  stream<Answer = unknown>(task: string, options: RunOptions<Answer> = {}): Events<Answer> {
    // Bad options are reported by the stream, so these may be anything yet.
    const { runId = randomUUID(), files, output, conversation, from, context } = options ?? {};
    const job = { runId, task, files, output, conversation, from, context };
    const drive = traceAgent(this.#core, job, (audience) => driveNew(this.#core, job, audience));
    return this.#eventsOf(options, drive, () => checkRun(task, options));
  }

  /** Goes on with a run in the store that was paused, killed or aborted, or that failed. */
  resume<Answer = unknown>(
    runId: string,
    options?: ResumeOptions<Answer>,
  ): Promise<RunResult<Answer>> {
    return resultOf(this.resumeStream(runId, options));
  }

  /** Like {@link resume}, as the events from here on. */
  resumeStream<Answer = unknown>(
    runId: string,
    options: ResumeOptions<Answer> = {},
  ): Events<Answer> {
    const drive = traceAgent(this.#core, { runId, isStored: true }, (audience) =>
      driveStored(this.#core, { ...options, runId }, audience),
    );
    return this.#eventsOf(options, drive, () => checkResume(runId, options));
  }

  /** This agent as a tool for another, whose code gives it a task and gets its answer. */
  asTool(options: AgentToolOptions = {}): Tool<{ task: string }> {
    checkAgentTool(options);
    const { name = this.name } = options;
    if (!name) {
      throw new CodewrightError('invalid-option', 'asTool: give the agent or the tool a `name`.');
    }
    const definition = agentTool(this.#core, { ...options, name });
    return Object.assign(definition, { [BEHIND_TOOL]: this.#core });
  }

  /** Aborts runs under way, and frees the model, the kernels and its own sandbox. */
  close(): Promise<void> {
    return this.#core.close();
  }

  #eventsOf<Answer>(
    options: { signal?: AbortSignal },
    drive: Drive,
    check: () => void,
  ): Events<Answer> {
    // A stream starts when it is first read, which may be in another's async context.
    const driveHere = AsyncResource.bind(drive);
    return streamOf(async (push, left) => {
      check();
      const stop = new LinkedStop(options.signal, left);
      // The answer has passed the schema that `Answer` is inferred from.
      const audience = {
        push: (event: AgentEvent) => push(event as AgentEvent<Answer>),
        signal: stop.signal,
      };
      await this.#core.track(driveHere(audience)).finally(() => stop.unlink());
    });
  }
}

async function resultOf<Answer>(events: Events<Answer>): Promise<RunResult<Answer>> {
  for await (const event of events) {
    if (event.type === 'run-end' && event.parentId === undefined) return event.result;
  }
  throw new Error('a run that does not throw always ends with run-end');
}
