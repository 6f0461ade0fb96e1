import { readFileSync } from 'node:fs';
import {
  EvalFlags,
  type JSValueHandle,
  MAX_STACK_SIZE,
  QuickJS,
  type QuickJSOptions,
} from 'quickjs-wasi';
import { messageOf } from '../../../core/errors.js';
import { offsetMinutes } from '../../../core/time-zone.js';
import type { Controls } from '../inside/entry.js';
import type { Host } from '../inside/host.js';
import { CONTROLS, type WorkerStart } from '../messages.js';

const WASI_BAD_DESCRIPTOR = 8;
// Addresses in the engine have 32 bits, and its bindings take them as signed.
const MAX_MEMORY_MB = 1280;

/** The host's functions, as QuickJS calls them. A result crosses only as text or a boolean. */
export type HostFunctions = Record<keyof Host, (...given: JSValueHandle[]) => unknown>;

type Argument = string | number | boolean | undefined | Uint8Array | JSValueHandle;

/** One QuickJS, with our code loaded in it. Calls throw a `JSException` for what QuickJS throws. */
export async function openEngine(
  { compiled, memoryMb, timeZone, snapshot }: WorkerStart,
  host: HostFunctions,
  shouldInterrupt: () => boolean,
) {
  const memoryLimit = Math.min(memoryMb, MAX_MEMORY_MB) * 2 ** 20;
  let memory: WebAssembly.Memory | undefined;
  const isOvergrown = () => (memory?.buffer.byteLength ?? 0) > 1.5 * memoryLimit;

  // By the promise's address, which holding the promise keeps from being used again.
  const unhandled = new Map<number, { promise: JSValueHandle; reason: JSValueHandle }>();
  function forget(identity: number): void {
    for (const handle of Object.values(unhandled.get(identity) ?? {})) handle.dispose();
    unhandled.delete(identity);
  }

  const options: QuickJSOptions = {
    ...compiled,
    memoryLimit,
    maxStackSize: MAX_STACK_SIZE,
    timezoneOffset: (seconds) => -offsetMinutes(timeZone, seconds * 1000),
    interruptHandler: () => shouldInterrupt() || isOvergrown(),
    onUnhandledRejection(promise, reason, isHandled) {
      if (isHandled) forget(promise.identity);
      else unhandled.set(promise.identity, { promise: promise.dup(), reason: reason.dup() });
    },
    wasi(given) {
      memory = given;
      // The default writes to the host's own stdout.
      return { fd_write: () => WASI_BAD_DESCRIPTOR };
    },
  };

  const vm = snapshot ? await QuickJS.restore(snapshot, options) : await QuickJS.create(options);
  if (!snapshot) loadOurCode(vm, Object.keys(host));
  connectHost(vm, host);

  return {
    /** Whether its memory has grown well past the limit, by a way that QuickJS does not count. */
    isOvergrown,
    /** Calls one of the controls, and gives its result if that is text. */
    call: (name: keyof Controls, ...given: Argument[]) => callControl(vm, name, given),
    /** Starts a script, which may `await`. */
    evaluate(script: string, fileName: string, endsInExpression: boolean): void {
      const body = vm.evalCode(script, fileName, EvalFlags.ASYNC);
      body.consume(() => callControl(vm, 'follow', [body, endsInExpression]));
    },
    runMicrotasks: () => vm.executePendingJobs(),
    /** The reason of the first rejected promise that nothing has caught, as a list of one or none. */
    firstUnhandled(): JSValueHandle[] {
      const [first] = unhandled.values();
      return first ? [first.reason] : [];
    },
    forgetUnhandled: () => [...unhandled.keys()].forEach(forget),
    /** The state between two turns. */
    snapshot: () => vm.snapshot(),
  };
}

function callControl(vm: QuickJS, name: keyof Controls, given: Argument[]): string | undefined {
  const controls = vm.global.getProp(CONTROLS);
  const method = controls.getProp(name);
  const handles = given.map((value) =>
    typeof value === 'object' && 'dup' in value ? value.dup() : vm.hostToHandle(value),
  );
  try {
    const result = vm.callFunction(method, controls, ...handles);
    return result.consume((handle) => (handle.isString ? handle.toString() : undefined));
  } finally {
    for (const handle of [controls, method, ...handles]) handle.dispose();
  }
}

function connectHost(vm: QuickJS, host: HostFunctions): void {
  for (const [name, call] of Object.entries(host)) {
    vm.registerHostCallback(name, (...given) => {
      try {
        const result = call(...given);
        if (typeof result === 'string') return vm.newString(result);
        if (result === undefined) return vm.undefined;
        return result ? vm.true : vm.false;
      } catch (error) {
        // As text, since an error would bring its stack, with the host's paths in it.
        throw messageOf(error);
      }
    });
  }
}

function loadOurCode(vm: QuickJS, hostNames: string[]): void {
  vm.withScope(() => {
    const host = vm.newObject();
    const placeholder = () => vm.undefined;
    for (const name of hostNames) host.setProp(name, vm.newFunction(name, placeholder));
    vm.global.setProp('$host', host);
    vm.evalCode(readFileSync(new URL('inside.js', import.meta.url), 'utf8'), '<codewright>');
  });
}
