/** Warms up a spare worker. V8 compiles each of Python's functions at its first call. */
import type { Link } from '../../kernel/backend.js';
import { encodeFrame, FrameSplitter, frameType } from '../../kernel/frames.js';
import type { HostMessage } from '../../kernel/protocol.js';

// The reset leaves only the compiled code behind.
const REHEARSAL: HostMessage[] = [
  { type: 'configure', tools: [], policy: {}, timeZone: 'UTC', ownsFolder: true },
  { type: 'run', language: 'python', code: 'total = sum([1, 1])\ntotal + 1', number: 1 },
  { type: 'reset' },
];

/** Whether the worker got through it. If not, it has ended. */
export function rehearse(link: Link): Promise<boolean> {
  const frames = new FrameSplitter();
  return new Promise((resolve) => {
    const hear = (chunk: Buffer) => {
      frames.push(chunk);
      for (let frame = frames.next(); frame; frame = frames.next()) {
        if (frameType(frame) !== 'done') continue;
        link.output.off('data', hear);
        resolve(true);
      }
    };
    link.output.on('data', hear);
    void link.ended.then(() => resolve(false));
    for (const message of REHEARSAL) link.input.write(encodeFrame(message));
  });
}
