import { CHANNEL_DESCRIPTOR, Poll } from './devices.js';
import { Errno, type Imports, type Runtime } from './emscripten.js';
import type { HostCalls } from './host.js';

/** Unwinds WebAssembly's stack when the interpreter ends itself. */
export class Crash extends Error {}

const CHANGES_JS_STATE =
  /^(__syscall_|fd_|_m(un)?map_js$|_msync_js$|_dl(open|sym)_js$|emscripten_resize_heap$)/;
const POLL_ENTRY_BYTES = 8;
const PERCENT = 0x25;

/** Replaces the imports that must behave differently in a kernel. */
export function replaceSystemCalls(imports: Imports, runtime: Runtime, host: HostCalls): void {
  const exit = (code = 0) => {
    throw new Crash(`it exited with code ${code}`);
  };
  const pollOnce = imports.__syscall_poll;
  Object.assign(imports, {
    exit,
    proc_exit: exit,
    _abort_js() {
      throw new Crash('it aborted');
    },
    __syscall_socket: () => -Errno.ENETUNREACH,
    // A restore can bring a freed ctypes callback back, so its slot in the table is never reused.
    ffi_closure_free_js() {},

    // Emscripten's own `poll` never blocks.
    __syscall_poll(entries: number, count: number, timeoutMs: number) {
      const ready = pollOnce?.(entries, count, 0);
      if (ready !== 0 || timeoutMs === 0) return ready;
      const woken = host.wait(timeoutMs, Number(watchesChannel(runtime, entries >>> 0, count)));
      return woken < 0 ? -Errno.EINTR : pollOnce?.(entries, count, 0);
    },
  });

  // A restore puts back the heap alone. So that a stop never leaves a file or a view of memory
  // half changed, it waits for these calls to return.
  let depth = 0;
  for (const [name, call] of Object.entries(imports)) {
    if (!CHANGES_JS_STATE.test(name)) continue;
    const shielded = (...numbers: number[]) => {
      if (depth === 0) host.shield(1);
      depth += 1;
      try {
        return call(...numbers);
      } finally {
        depth -= 1;
        if (depth === 0) host.shield(0);
      }
    };
    // Emscripten keeps a function's signature on it, for shared libraries.
    imports[name] = Object.assign(shielded, call);
  }
}

/** Emscripten would garble a path that is not UTF-8, and read past its end. macOS refuses one too. */
export function refuseBrokenPaths(runtime: Runtime): void {
  runtime.SYSCALLS.getStr = (pointer) => {
    const heap = runtime.HEAPU8;
    const bytes = heap.subarray(pointer, heap.indexOf(0, pointer));
    let escaped = '';
    for (const byte of bytes) {
      escaped +=
        byte < 0x80 && byte !== PERCENT ? String.fromCharCode(byte) : `%${byte.toString(16)}`;
    }
    try {
      return decodeURIComponent(escaped);
    } catch {
      throw new runtime.FS.ErrnoError(Errno.EILSEQ);
    }
  };
}

function watchesChannel(runtime: Runtime, entries: number, count: number): boolean {
  const view = new DataView(runtime.memory.buffer, entries, count * POLL_ENTRY_BYTES);
  for (let offset = 0; offset < view.byteLength; offset += POLL_ENTRY_BYTES) {
    const isChannel = view.getInt32(offset, true) === CHANNEL_DESCRIPTOR;
    if (isChannel && view.getInt16(offset + 4, true) & Poll.in) return true;
  }
  return false;
}
