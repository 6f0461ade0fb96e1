import { frameType, isUndoable } from '../../../kernel/frames.js';
import type { Interpreter } from '../realm/interpreter.js';
import type { HostPipe } from './host-pipe.js';
import type { StopGate } from './stop-gate.js';

/**
 * Answers the host until the interpreter is unusable. It never yields to the event loop, so no
 * promise or callback that a guest left in the realm ever runs.
 */
export function supervise(interpreter: Interpreter, pipe: HostPipe, gate: StopGate): void {
  const { serve, checkpoint, undo, reset } = interpreter;

  // A save changes nothing, so the checkpoint before it serves the cell after it too.
  let isCheckpointFresh = false;

  for (;;) {
    const frame = pipe.nextRequest();
    const type = frameType(frame);
    const needsCheckpoint = isUndoable(type) && !isCheckpointFresh;
    isCheckpointFresh = type === 'save';

    if (type === 'undo') {
      const state = contained(undo);
      if (state !== 'restored' && state !== 'lost') return;
      pipe.send({ type: 'undone', state });
    } else if (type === 'reset') {
      if (contained(reset) !== true) return;
      pipe.send({ type: 'done' });
    } else {
      if (needsCheckpoint && contained(checkpoint) === null) return;
      pipe.feed(frame);
      const crash = isUndoable(type) ? gate.runCell(() => contained(serve)) : contained(serve);
      if (crash === '' || crash === undefined) continue;
      pipe.send({
        type: 'crashed',
        reason: typeof crash === 'string' ? crash.slice(0, 200) : 'it hit a fault',
      });
    }
  }
}

/** Calls into the realm. What it throws is a guest's object, so it is not even looked at. */
function contained(call: () => unknown): unknown {
  try {
    return call();
  } catch {
    return null;
  }
}
