/** What a phase is written with, and the types that follow from the phases before it. */
import type { Agent } from '../agent/agent.js';
import type { RunOptions } from '../agent/options.js';
import type { Json } from '../core/values.js';
import type { Usage } from '../models/model.js';
import type { OutputFile } from '../sandbox/kernel-files.js';
import type { Channel, Discussion, OpenChannel } from './channel.js';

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
  /** Counts from 1. */
  attempt: number;
  /** What a person has added between phases. Agents are shown it. */
  messages: readonly string[];
  /** Runs an agent inside this run, so that its approvals pause the workflow. Throws if it gives no answer. */
  ask<Answer = unknown>(
    agent: Agent,
    task: string,
    options?: Pick<RunOptions<Answer>, 'files' | 'output'>,
  ): Promise<{ answer: Answer; files: OutputFile[]; usage: Usage }>;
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

/** A result as the value encoding gives it back. */
export type Kept<Value> = unknown extends Value
  ? Value
  : Value extends Json | bigint
    ? Value
    : undefined extends Value
      ? null
      : KeptObject<Value>;

type KeptObject<Value> = Value extends Uint8Array
  ? Uint8Array
  : Value extends { toJSON(): infer Made }
    ? Made
    : Value extends ReadonlyMap<unknown, infer Item>
      ? Record<string, Kept<Item>>
      : Value extends readonly [unknown, ...unknown[]]
        ? { [Index in keyof Value]: Kept<Value[Index]> }
        : Value extends ReadonlySet<infer Item> | readonly (infer Item)[]
          ? Kept<Item>[]
          : {
              [Key in keyof Value as unknown extends Value[Key]
                ? Key
                : Value[Key] extends Method
                  ? never
                  : Key]: KeptField<Value[Key]>;
            };

type Method = (...given: never) => unknown;

/** A field that is undefined is left out. */
type KeptField<Value> = Value extends undefined ? Value : Kept<Value>;

/** What the types know of a phase. */
export interface Known {
  result: unknown;
  /** Itself and all before it. */
  lineage: string;
  /** Those of its lineage that have a result whenever it has. */
  certain: string;
  maySkip: boolean;
}

/** The phases so far, by name. */
export type Phases = Record<string, Known>;

type Lineage<All extends Phases, After> = After extends keyof All ? All[After]['lineage'] : never;
type NeverSkipped<All extends Phases, Names> = Names extends keyof All
  ? All[Names]['maySkip'] extends false
    ? Names
    : never
  : never;
type IsOne<Names, Whole = Names> = Names extends unknown
  ? [Whole] extends [Names]
    ? true
    : false
  : never;
type Certain<All extends Phases, After> =
  | NeverSkipped<All, Lineage<All, After>>
  | (IsOne<After> extends true ? All[After & keyof All]['certain'] : never);

type Flat<Fields> = { [Key in keyof Fields]: Fields[Key] } & {};
type ResultsOf<All extends Phases, Seen, Sure> = Flat<
  { [Name in Sure & keyof All]: All[Name]['result'] } & {
    [Name in Exclude<Seen, Sure> & keyof All]?: All[Name]['result'];
  }
>;

/** What a phase that follows `After` sees. A result that may have been skipped is optional. */
export type Visible<All extends Phases, After> = ResultsOf<
  All,
  Lineage<All, After>,
  Certain<All, After>
>;

/** The results of a run that completed. */
export type Completed<All extends Phases> = ResultsOf<All, keyof All, NeverSkipped<All, keyof All>>;

/** `All`, and one more. `Test` is `never` if that has no `when`. */
export type With<All extends Phases, Name extends string, After, Result, Test> = All & {
  [Key in Name]: {
    result: Kept<Awaited<Result>>;
    lineage: Name | Lineage<All, After>;
    certain: Name | (Certain<All, After> & string);
    maySkip: [Test] extends [never]
      ? [After] extends [never]
        ? false
        : [NeverSkipped<All, After>] extends [never]
          ? true
          : false
      : true;
  };
};
