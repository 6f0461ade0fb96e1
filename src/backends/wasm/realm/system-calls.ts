import {
  Errno,
  type FileSystem,
  type Imports,
  type Runtime,
  type StreamOps,
} from './emscripten.js';
import { type HostCalls, send, Target, transfer } from './host.js';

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
  /** How many calls that change JS state are under way. */
  let depth = 0;
  const pollOnce = imports.__syscall_poll;
  Object.assign(imports, {
    exit,
    proc_exit: exit,
    _abort_js() {
      throw new Crash('it aborted');
    },
    __syscall_socket: () => -Errno.ENETUNREACH,
    // Once asked to, Python calls this in its loops, and wherever it would look for a Ctrl-C.
    _Py_CheckEmscriptenSignals_Helper() {
      if (depth === 0 && host.isStopWanted()) throw new Crash('it was stopped');
      return 0;
    },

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

/** The runner's end of the protocol. guest/codewright_guest/wasm.py has the same number. */
const CHANNEL_DESCRIPTOR = 3;

/** `poll`'s bits for "can be read" and "can be written". */
const Poll = { in: 1, out: 4 } as const;

const DEVICE_MAJOR = 200;

/** Opens descriptors 0 to 3. They are plain bytes, so Python holds no JS object. */
export function openDevices(fs: FileSystem, host: HostCalls): void {
  const writeTo =
    (target: number): StreamOps['write'] =>
    (_stream, heap, offset, length) => {
      send(host, target, new Uint8Array(heap.buffer, offset, length));
      return length;
    };

  const readChannel: StreamOps['read'] = (_stream, heap, offset, length) => {
    if (host.wait(-1, 1) < 0) throw new fs.ErrnoError(Errno.EINTR);
    const size = host.read(Math.min(length, transfer.length));
    heap.set(transfer.subarray(0, size), offset);
    return size;
  };

  const poll = () => Poll.out | (host.wait(0, 1) > 0 ? Poll.in : 0);
  const open: StreamOps['open'] = (stream) => {
    stream.seekable = false;
  };

  const devices: [name: string, flags: string, ops: Partial<StreamOps>][] = [
    ['stdin', 'r', { open, read: () => 0 }],
    ['stdout', 'w', { open, write: writeTo(Target.stdout) }],
    ['stderr', 'w', { open, write: writeTo(Target.stderr) }],
    ['channel', 'r+', { open, read: readChannel, write: writeTo(Target.channel), poll }],
  ];
  for (const [minor, [name, flags, ops]] of devices.entries()) {
    const device = fs.makedev(DEVICE_MAJOR, minor);
    fs.registerDevice(device, ops);
    fs.mkdev(`/dev/${name}`, device);
    fs.open(`/dev/${name}`, flags);
  }
}
