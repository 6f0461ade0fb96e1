import { type Duplex, PassThrough, Transform } from 'node:stream';
import type { Link } from '../../kernel/backend.js';
import { holdSockets, tailOf } from '../process-link.js';

const HEADER_BYTES = 8;
const STDOUT = 1;

/** What differs between a container's stream and that of a process inside one. */
interface Lifetime {
  /** Asks the process to end. */
  stop(): void;
  /** Called once the stream has ended. Leaves nothing behind, and says what it knows of why. */
  cleanUp(): Promise<string>;
}

// For an engine that has stopped answering.
const LAST_RESORT_MS = 5000;

/** The engine's stream to a process as a link. If it ends, what it wrote to stderr is the reason. */
export function linkOver(stream: Duplex, lifetime: Lifetime): Link {
  const stderr = new PassThrough();
  const printed = tailOf(stderr);
  const output = stream.pipe(demultiplex((bytes) => stderr.write(bytes)));
  // A broken stream is reported through `ended`.
  stream.on('error', () => {});
  stream.on('end', () => stream.destroy());

  const ended = new Promise((resolve) => stream.on('close', resolve))
    .then(lifetime.cleanUp)
    .then((reason) => ({ reason: printed() || reason, outOfMemory: false }));

  return {
    input: stream,
    output,
    ended,
    hold: (held) => holdSockets([stream], held),
    kill() {
      lifetime.stop();
      const timer = setTimeout(() => stream.destroy(), LAST_RESORT_MS).unref();
      stream.on('close', () => clearTimeout(timer));
    },
  };
}

/**
 * Passes on stdout. Each piece of the engine's stream begins with a byte that names its source,
 * three unused ones, and a 32-bit length. dockerode's own reader would let a guest fill our memory.
 */
export function demultiplex(onStderr: (bytes: Buffer) => void): Transform {
  let header: Buffer = Buffer.alloc(0);
  let source = 0;
  let bytesLeft = 0;

  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      for (let at = 0; at < chunk.length; ) {
        const piece = chunk.subarray(at, at + (bytesLeft || HEADER_BYTES - header.length));
        at += piece.length;
        if (bytesLeft > 0) {
          bytesLeft -= piece.length;
          if (source === STDOUT) this.push(piece);
          else onStderr(piece);
          continue;
        }

        header = Buffer.concat([header, piece]);
        if (header.length < HEADER_BYTES) continue;
        source = header.readUInt8(0);
        bytesLeft = header.readUInt32BE(4);
        header = Buffer.alloc(0);
      }
      done();
    },
  });
}
