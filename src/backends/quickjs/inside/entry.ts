/** The first code that QuickJS runs. It makes the globals, and the controls that drive a cell. */
import { decodeValue } from '../../../core/values.js';
import type { HostMessage } from '../../../kernel/protocol.js';
import { CONTROLS } from '../messages.js';
import { Cell } from './cell.js';
import { beginReadings, fireTimer, installReadings, seededRandom, timerGlobals } from './clock.js';
import { cellConsole } from './console.js';
import { namedError, refuseModule, restrictBuiltins, ToolError } from './errors.js';
import { installLocales } from './locale.js';
import { finalAnswer, readFile, settleRequest, toolFunction, writeFile } from './requests.js';

type Message<Type> = Extract<HostMessage, { type: Type }>;

const toolFunctions = new Map<string, unknown>();
let ownNames: Set<string> | undefined;
let cell = new Cell(0, '');
let returned: { value: unknown } | undefined;

/** Called by the worker, but for the last five, which rewritten cells call. */
const controls = {
  /** An engine that goes on from a snapshot is configured again, perhaps with other tools. */
  configure(json: string): void {
    const { tools, policy, seed = 0 }: Message<'configure'> = JSON.parse(json);
    if (!ownNames) Math.random = seededRandom(seed);
    if (policy.builtins === 'restricted') restrictBuiltins();
    for (const [name, value] of toolFunctions) {
      if (Reflect.get(globalThis, name) === value) Reflect.deleteProperty(globalThis, name);
    }
    toolFunctions.clear();
    for (const binding of tools) {
      toolFunctions.set(binding.name, toolFunction(binding));
      if (!ownNames) Reflect.deleteProperty(globalThis, binding.name);
    }
    ownNames ??= new Set([...Object.keys(globalThis), 'final_answer']);
  },

  /** Those of the cells' variables, one to a line. */
  names: () =>
    Object.keys(globalThis)
      .filter((name) => !ownNames?.has(name))
      .join('\n'),

  begin(number: number, source: string, readings: string): void {
    cell = new Cell(number, source);
    beginReadings(JSON.parse(readings));
    returned = undefined;
    Reflect.set(globalThis, 'final_answer', finalAnswer);
    // A tool that a cell has replaced stays so until it is deleted, as in Python.
    for (const [name, value] of toolFunctions) {
      if (Object.hasOwn(globalThis, name)) continue;
      Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
    }
  },

  /** Takes the promise that evaluating a cell gave. */
  follow(body: Promise<{ value: unknown }>, endsInExpression: boolean): void {
    const own = cell;
    body.then(
      ({ value }) => own.end(endsInExpression ? value : undefined),
      (thrown) => own.fail(thrown),
    );
  },

  fail: (thrown: unknown) => cell.fail(thrown),

  failToParse(message: string, place: string): void {
    const error = namedError('SyntaxError', `${message}. Nothing was run`);
    cell.fail(Object.assign(error, { stack: `at ${place}` }));
  },

  takeToolResult(json: string): void {
    const reply: Message<'tool-result'> = JSON.parse(json);
    settleRequest(reply.id, 'error' in reply ? reply : { value: decodeValue(reply.value) });
  },

  takeFileResult(id: number, value: Uint8Array | undefined, error: string | undefined): void {
    settleRequest(id, error === undefined ? { value } : { error });
  },

  fireTimer,
  progress: (...unhandled: unknown[]) => JSON.stringify(cell.progress(unhandled)),

  require: refuseModule,
  import: async (name: unknown) => refuseModule(name),

  return(value?: unknown): void {
    returned = { value };
  },

  hasReturned: () => returned !== undefined,

  /** Never settles, so that the statements after a top-level `return` do not run. */
  leave(): Promise<never> {
    cell.end(returned?.value);
    return new Promise(() => {});
  },
};

/** What the worker can call inside QuickJS. */
export type Controls = typeof controls;

installLocales();
installReadings();
Object.defineProperty(globalThis, CONTROLS, { value: Object.freeze(controls) });
Object.assign(globalThis, {
  ...timerGlobals,
  console: cellConsole,
  require: refuseModule,
  ToolError,
  readFile,
  writeFile,
});
