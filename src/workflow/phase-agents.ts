/** The agents of a phase: `ask`, `discuss` and channels. */
import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod';
import type { Agent } from '../agent/agent.js';
import { checkRun, type RunOptions } from '../agent/options.js';
import { isDelegate } from '../agent/team.js';
import { callback, optionsObject, parseOptions } from '../core/options.js';
import { clip } from '../core/text.js';
import { encodeValue, type Json } from '../core/values.js';
import type { ApprovalHandler, ToolCall } from '../kernel/call-handler.js';
import { digestOf } from '../runs/call-ids.js';
import type { ChannelChange, WorkflowEventBody } from '../runs/events.js';
import type { RunListener } from '../runs/journal.js';
import { Paused, type Run } from '../runs/run.js';
import type { BreakHandler } from './engine.js';
import type { Task } from './graph.js';
import type { Channel, Discussion, OpenChannel, PhaseContext } from './phase.js';

/** What an engine gives a task to work with. */
export interface Surroundings extends Pick<RunListener, 'around'> {
  runId: string;
  user?: string | undefined;
  signal: AbortSignal;
  /** The run that agents are nested in. Most tasks never ask for it. */
  run(): Promise<Run>;
  tell?(event: WorkflowEventBody): void;
  messages?: readonly string[];
  onApproval?: ApprovalHandler | undefined;
  onBreak?: BreakHandler | undefined;
}

const MAX_MESSAGE_CHARS = 4000;
const MAX_MESSAGES_SHOWN = 30;

const agent = z.custom<Agent>(isDelegate, 'expected an Agent');
const discussionOptions = optionsObject({
  agents: z.array(agent).min(1),
  task: z.string().min(1),
  until: callback,
  maxIterations: z.int().min(1).default(10),
});

/**
 * The agents of one attempt. When that is taken up again, the journal answers what they had done.
 */
export class PhaseAgents {
  /** Set once the attempt has to wait, whether or not its code lets that through. */
  paused: ToolCall[] | undefined;
  readonly #task: Task;
  readonly #phase: string;
  readonly #around: Surroundings;
  readonly #counts = new Map<string, number>();
  #asks: RecordedAsks | undefined;
  readonly #running = new Set<Promise<unknown>>();

  constructor(task: Task, around: Surroundings) {
    this.#task = task;
    this.#phase = task.path.join('/');
    this.#around = around;
  }

  /** Settles once no agent is running. */
  async settle(): Promise<void> {
    while (this.#running.size > 0) await Promise.allSettled(this.#running);
  }

  readonly ask: PhaseContext['ask'] = <Answer>(
    asked: Agent,
    task: string,
    options: Pick<RunOptions<Answer>, 'files' | 'output'> = {},
  ) => {
    const running = this.#ask(asked, task, options).finally(() => this.#running.delete(running));
    this.#running.add(running);
    // It has passed the schema that `Answer` is inferred from.
    return running.then(({ answer, files, usage, changes }) => ({
      answer: answer as Answer,
      files,
      usage,
      ...(changes && { changes }),
    }));
  };

  readonly channel = (task: string): OpenChannel => {
    const channel: Channel = { task, messages: [], status: 'pending' };
    const tell = (more?: Pick<ChannelChange, 'message'>) =>
      this.#around.tell?.({ type: 'channel', phase: this.#phase, status: channel.status, ...more });
    tell();
    return {
      read: () => structuredClone(channel),
      post(from, text) {
        channel.messages.push({ from, text });
        tell({ message: { from, text } });
      },
      setStatus(status) {
        channel.status = status;
        tell();
      },
    };
  };

  readonly discuss = async (discussion: Discussion): Promise<Channel> => {
    const { agents, task, maxIterations } = parseOptions(discussionOptions, discussion, 'discuss');
    const channel = this.channel(task);
    const id = this.#idOf('discuss', task);
    channel.setStatus('working');

    for (let iteration = 1; iteration <= maxIterations; iteration += 1) {
      if (iteration > 1) await this.#takeBreak(channel, iteration, id);
      for (const [index, speaker] of agents.entries()) {
        const name = speaker.name ?? `agent ${index + 1}`;
        const { answer } = await this.ask(speaker, promptFor(name, channel.read()));
        channel.post(
          name,
          typeof answer === 'string' ? answer : JSON.stringify(encodeValue(answer)),
        );

        const verdict = await this.#once(`${id}#${iteration}#${index}`, async () =>
          discussion.until(channel.read()),
        );
        if (verdict === true) return ended(channel, 'completed');
        if (typeof verdict === 'string') channel.post('check', verdict);
      }
    }
    return ended(channel, 'failed');
  };

  async #ask(asked: Agent, task: string, { files, output }: RunOptions) {
    if (this.paused) throw new Paused([]);
    const { name = '' } = parseOptions(agent, asked, 'ask');
    checkRun(task, { files, output });
    const { messages = [], signal, onApproval } = this.#around;
    const runId = this.#idOf(name, task);
    const full = [task, ...messages.map((text) => `The user adds: ${text}`)].join('\n\n');

    const run = await this.#around.run();
    this.#asks ??= new RecordedAsks(run, `${this.#task.key}#${this.#task.attempt}`);
    await this.#asks.enter(name, runId, signal);
    const phase = this.#phase;
    const result = await run.journal.around(
      { kind: 'ask', phase, runId, agent: asked, signal },
      () =>
        asked.performIn(run, { runId, task: full, files, output, onApproval, signals: [signal] }),
    );
    if (result.status === 'paused') throw this.#pause(result.approvals);
    this.#asks.noteAnswer(runId);
    if (result.status === 'answered') return result;
    throw new Error(
      `${name || 'The agent'} gave no answer within its ${result.status === 'budget' ? 'budget' : 'step limit'}.`,
    );
  }

  async #takeBreak(channel: OpenChannel, iteration: number, id: string): Promise<void> {
    const phase = this.#phase;
    const message = await this.#once(`${id}#${iteration}`, async () => {
      const choice = await this.#around.onBreak?.({ phase, iteration, channel: channel.read() });
      if (choice?.quit) throw this.#pause([]);
      return choice?.message ?? '';
    });
    if (message) channel.post('user', String(message));
  }

  /** A check may go differently the second time, and the turns after it depend on what it said. */
  async #once(key: string, work: () => Promise<unknown>): Promise<Json> {
    const run = await this.#around.run();
    const [known] = run.recorded(key, z.custom<Json>());
    if (known !== undefined) return known;
    const value = encodeValue(await work());
    run.record(key, value);
    run.commit();
    return value;
  }

  #pause(approvals: ToolCall[]): Paused {
    this.paused = [...(this.paused ?? []), ...approvals];
    return new Paused(approvals);
  }

  #idOf(...what: string[]): string {
    const key = digestOf([this.#around.runId, this.#task.key, this.#task.attempt, ...what]);
    this.#counts.set(key, (this.#counts.get(key) ?? 0) + 1);
    return digestOf([key, this.#counts.get(key)]);
  }
}

function ended(channel: OpenChannel, status: 'completed' | 'failed'): Channel {
  channel.setStatus(status);
  return channel.read();
}

function promptFor(name: string, { task, messages }: Channel): string {
  const said = messages
    .slice(-MAX_MESSAGES_SHOWN)
    .map(({ from, text }) => `${from}: ${clip(text, MAX_MESSAGE_CHARS)}`);
  const history = said.length > 0 ? ['The messages so far:', ...said] : [];
  return [task, ...history, `You are ${name}. Your answer is posted as the next message.`].join(
    '\n\n',
  );
}

/** An ask's `place` is who was asked, and which answers the attempt had by then. */
const ask = z.object({ id: z.string(), place: z.string() });

// Asks that are made side by side have one place, and may come back in another order.
const STRAGGLER_MS = 2000;
const CHECK_MS = 20;

/** A retry would only ask something else again. */
export class ChangedAsk extends Error {}

/**
 * What one attempt has asked of its agents. An ask is known by its text, so one whose text changes
 * when the attempt is taken up again would start anew, losing its approvals and repeating its calls.
 */
export class RecordedAsks {
  readonly #run: Run;
  readonly #name: string;
  /** The places of those from before that have yet to be asked again, by id. */
  readonly #awaited: Map<string, string>;
  /** The sum of their ids, which is the same in whatever order they came. */
  #answered = 0n;

  constructor(run: Run, attemptKey: string) {
    this.#run = run;
    this.#name = `ask ${attemptKey}`;
    this.#awaited = new Map(run.recorded(this.#name, ask).map(({ id, place }) => [id, place]));
  }

  /** Throws if this ask has taken the place of an earlier one. */
  async enter(agent: string, id: string, signal: AbortSignal): Promise<void> {
    if (this.#awaited.delete(id)) return;
    const place = digestOf([agent, String(this.#answered)]);
    for (let waitedMs = 0; [...this.#awaited.values()].includes(place); waitedMs += CHECK_MS) {
      if (waitedMs >= STRAGGLER_MS) {
        throw new ChangedAsk(
          `It asked ${agent ? `"${agent}"` : 'an agent'} something other than before it stopped, so that work cannot be taken up. Keep a task's text the same: work out times and ids in an earlier phase. Resuming starts the phase anew.`,
        );
      }
      await sleep(CHECK_MS, undefined, { signal });
    }
    this.#run.record(this.#name, { id, place });
    this.#run.commit();
  }

  /** `id` is a digest, in hexadecimal. */
  noteAnswer(id: string): void {
    this.#answered += BigInt(`0x${id}`);
  }
}
