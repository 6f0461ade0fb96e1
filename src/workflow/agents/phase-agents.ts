import * as z from 'zod';
import type { Agent } from '../../agent/agent.js';
import { checkRun, type RunOptions } from '../../agent/options.js';
import { isHandoffTarget, specialistIn } from '../../agent/team/specialist.js';
import { callback, optionsObject, parseOptions } from '../../core/options.js';
import { clip } from '../../core/text.js';
import { encodeValue, type Json } from '../../core/values.js';
import type { ToolCall } from '../../kernel/mediator.js';
import { digestOf } from '../../runs/call-ids.js';
import { type Caller, Paused } from '../../runs/caller.js';
import type { WorkflowEventBody } from '../../runs/events.js';
import type { BreakHandler } from '../engine.js';
import type { Task } from '../graph/graph.js';
import type { PhaseContext } from '../phase.js';
import { traceAsk } from '../tracing/trace-workflow.js';
import { AskLedger } from './ask-ledger.js';
import { type Channel, type Discussion, type OpenChannel, openChannel } from './channel.js';

/** What an engine gives a task to work with. */
export interface Surroundings {
  runId: string;
  signal: AbortSignal;
  /** What agents run under. Most tasks never ask for it. */
  caller(): Promise<Caller>;
  tell(event: WorkflowEventBody): void;
  messages: readonly string[];
  onBreak?: BreakHandler | undefined;
}

const MAX_MESSAGE_CHARS = 4000;
const MAX_MESSAGES_SHOWN = 30;

const agent = z.custom<Agent>(isHandoffTarget, 'expected an Agent');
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
  readonly #around: Surroundings;
  readonly #counts = new Map<string, number>();
  #ledger: AskLedger | undefined;
  readonly #running = new Set<Promise<unknown>>();

  constructor(task: Task, around: Surroundings) {
    this.#task = task;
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
    return running.then(({ answer, files, usage }) => ({ answer: answer as Answer, files, usage }));
  };

  readonly channel = (task: string): OpenChannel =>
    openChannel(task, (change) =>
      this.#around.tell({ type: 'channel', phase: this.#task.path.join('/'), ...change }),
    );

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
    const specialist = specialistIn(parseOptions(agent, asked, 'ask'));
    checkRun(task, { files, output });
    const { messages, signal } = this.#around;
    const runId = this.#idOf(specialist.name, task);
    const full = [task, ...messages.map((text) => `The user adds: ${text}`)].join('\n\n');

    const caller = await this.#around.caller();
    this.#ledger ??= new AskLedger(caller.journal, `${this.#task.key}#${this.#task.attempt}`);
    await this.#ledger.enter(specialist.name, runId, signal);
    const result = await traceAsk({ runId, agent: specialist, signal }, () =>
      specialist.performNested({ runId, task: full, files, output }, caller, signal),
    );
    if (result.status === 'paused') throw this.#pause(result.approvals);
    this.#ledger.noteAnswer(runId);
    if (result.status === 'answered') return result;
    throw new Error(
      `${specialist.name || 'The agent'} gave no answer within its ${result.status === 'budget' ? 'budget' : 'step limit'}.`,
    );
  }

  async #takeBreak(channel: OpenChannel, iteration: number, id: string): Promise<void> {
    const phase = this.#task.path.join('/');
    const message = await this.#once(`${id}#${iteration}`, async () => {
      const choice = await this.#around.onBreak?.({ phase, iteration, channel: channel.read() });
      if (choice?.quit) throw this.#pause([]);
      return choice?.message ?? '';
    });
    if (message) channel.post('user', String(message));
  }

  /** A check may go differently the second time, and the turns after it depend on what it said. */
  async #once(key: string, work: () => Promise<unknown>): Promise<Json> {
    const { journal } = await this.#around.caller();
    const known = journal.recall(key);
    if (known !== undefined) return known;
    const value = encodeValue(await work());
    journal.remember(key, value);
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
