/** What a phase is written with. */
import type { Agent } from '../agent/agent.js';
import type { RunOptions } from '../agent/options.js';
import type { OutputFile } from '../kernel/files.js';
import type { Changes } from '../kernel/workspace/changes.js';
import type { Usage } from '../models/model.js';

/** What `when`, `over` and a nested workflow's `input` are given. */
export interface PhaseView<Input = unknown, Results = unknown> {
  input: Input;
  /** Those of the phases before it, as the value encoding gives them back. */
  results: Results;
}

/** What `run` is given. */
export interface PhaseContext<Input = unknown, Results = unknown, Resources = unknown>
  extends PhaseView<Input, Results> {
  /** Those that it `uses`. */
  resources: Resources;
  /** Aborts when its time is up, or the run is aborted. */
  signal: AbortSignal;
  runId: string;
  /** Whose run it is, on a server that has users. */
  user: string | undefined;
  /** Counts from 1. */
  attempt: number;
  /** What a person has added between phases. Agents are shown it. */
  messages: readonly string[];
  /**
   * Runs an agent inside this run, so that its approvals pause the workflow. Throws if it gives no
   * answer.
   */
  ask<Answer = unknown>(
    agent: Agent,
    task: string,
    options?: Pick<RunOptions<Answer>, 'files' | 'output'>,
  ): Promise<{ answer: Answer; files: OutputFile[]; usage: Usage; changes?: Changes }>;
  /** Has agents take turns on a channel until a check passes. */
  discuss(discussion: Discussion): Promise<Channel>;
  /** A channel to report on, for a loop of your own. */
  channel(task: string): OpenChannel;
}

/** What a fan-out's `run` is given. What it needs of earlier results goes into its `item`. */
export interface ItemContext<Input, Item, Resources>
  extends Omit<PhaseContext<Input, never, Resources>, 'results'> {
  item: Item;
  index: number;
}

/** What any phase may say. */
export interface PhaseOptions<After, Uses, View, Test> {
  /** The phases that it follows. Default: the one above it. `[]` starts it at once. */
  after?: After;
  /** The names of the resources that it is given. */
  uses?: Uses;
  /** If false, the phase is skipped, and so is any that follows only skipped ones. */
  when?: (view: View) => Test;
  /** How often it is tried again after a failure. Default: 0. */
  retries?: number;
  /** For each attempt. Default: none. */
  timeoutMs?: number;
}

/** Something costly that phases share. */
export interface Resource<
  Value = unknown,
  Input = unknown,
  Needed = Record<string, unknown>,
  Name = string,
> {
  /** Resources that it needs. They are opened before it, and closed after it. */
  uses?: readonly Name[];
  open(context: { input: Input; resources: Needed; signal: AbortSignal }): Value | Promise<Value>;
  /** Default: the value's own `close`, if it has one. */
  close?(value: Value): unknown;
}

/** What the agents of a phase share. */
export interface Channel {
  task: string;
  /** `from` is an agent's name, `check` or `user`. */
  messages: { from: string; text: string }[];
  status: 'pending' | 'working' | 'completed' | 'failed';
}

/** A channel that can be written to. Each change is an event of the run. */
export interface OpenChannel {
  /** As it stands now. */
  read(): Channel;
  post(from: string, text: string): void;
  setStatus(status: Channel['status']): void;
}

/** Agents that take turns. */
export interface Discussion {
  /** Each speaks once in an iteration, in this order. */
  agents: readonly Agent[];
  task: string;
  /** Asked after each turn. True completes the channel. Text is posted as the reason why not. */
  until(channel: Channel): boolean | string | Promise<boolean | string>;
  /** When these are spent, the channel has `failed`. Default: 10. */
  maxIterations?: number;
}
