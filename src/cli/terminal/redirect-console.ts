import { Console } from 'node:console';
import { Writable } from 'node:stream';
import { CLEAR_LINE } from '../../core/progress.js';
import { printable } from '../../core/text.js';

/** stdout is for the result, so what a tool or a phase logs goes beside the progress, as text. */
export function sendConsoleToStderr(): void {
  const { stderr } = process;
  // A spinner may be on the line.
  const clear = stderr.isTTY && process.env.TERM !== 'dumb' ? CLEAR_LINE : '';
  const escaping = new Writable({
    write(chunk, _encoding, done) {
      stderr.write(clear + printable(String(chunk)));
      done();
    },
  });
  globalThis.console = new Console(escaping);
}
