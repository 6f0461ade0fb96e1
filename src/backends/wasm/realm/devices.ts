import { type DeviceOps, Errno, type FileSystem } from './emscripten.js';
import { type HostCalls, Target, transfer } from './host.js';

/** The runner's end of the protocol. guest/codewright_guest/wasm.py has the same number. */
export const CHANNEL_DESCRIPTOR = 3;

/** `poll`'s bits for "can be read" and "can be written". */
export const Poll = { in: 1, out: 4 } as const;

const DEVICE_MAJOR = 200;

/** Opens descriptors 0 to 3. They are plain bytes, so Python holds no JS object. */
export function openDevices(fs: FileSystem, host: HostCalls): void {
  const writeTo =
    (target: number): DeviceOps['write'] =>
    (_stream, heap, offset, length) => {
      for (let done = 0; done < length; done += transfer.length) {
        const size = Math.min(transfer.length, length - done);
        transfer.set(new Uint8Array(heap.buffer, offset + done, size));
        host.write(target, size);
      }
      return length;
    };

  const readChannel: DeviceOps['read'] = (_stream, heap, offset, length) => {
    if (host.wait(-1, 1) < 0) throw new fs.ErrnoError(Errno.EINTR);
    const size = host.read(Math.min(length, transfer.length));
    new Uint8Array(heap.buffer, offset, size).set(transfer.subarray(0, size));
    return size;
  };

  const devices: [name: string, flags: string, ops: Partial<DeviceOps>][] = [
    ['stdin', 'r', { read: () => 0 }],
    ['stdout', 'w', { write: writeTo(Target.stdout) }],
    ['stderr', 'w', { write: writeTo(Target.stderr) }],
    [
      'channel',
      'r+',
      {
        read: readChannel,
        write: writeTo(Target.channel),
        poll: () => Poll.out | (host.wait(0, 1) > 0 ? Poll.in : 0),
      },
    ],
  ];

  for (const [minor, [name, flags, ops]] of devices.entries()) {
    const device = fs.makedev(DEVICE_MAJOR, minor);
    fs.registerDevice(device, {
      ...ops,
      open(stream) {
        stream.seekable = false;
      },
    });
    fs.mkdev(`/dev/${name}`, device);
    fs.open(`/dev/${name}`, flags);
  }
}
