/** The types that follow from a workflow's earlier phases. None of this exists at run time. */
import type { Json } from '../core/values.js';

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

/**
 * `All`, and one more. `Test` is `never` if that has no `when`. The condition makes TypeScript
 * forget this name, which the declaration of a user's exported workflow could not import.
 */
export type With<All extends Phases, Name extends string, After, Result, Test> = All extends unknown
  ? All & {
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
    }
  : never;
