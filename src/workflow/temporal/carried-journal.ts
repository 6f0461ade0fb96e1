import { gunzipSync, gzipSync } from 'node:zlib';
import { decide } from '../../runs/approvals.js';
import { type Caller, outermost } from '../../runs/caller.js';
import { Journal } from '../../runs/journal.js';
import { archiveOf, openStore } from '../../runs/store.js';
import { type Carried, overLimit } from './messages.js';

// Larger ones would hardly fit in a payload, however well they compress.
const MAX_STATE_BYTES = 32 * 2 ** 20;
// For the calls that wait, which go in the same payload.
const ROOM_BESIDE_BYTES = 100_000;

/** A journal that lives for one task, in memory, and can be packed if that pauses. */
export interface CarriedJournal {
  caller: Caller;
  pack(): string;
  close(): Promise<void>;
}

/** A new journal, or one that another worker packed, with the decisions made since. */
export async function openCarriedJournal(
  runId: string,
  carried: Carried | undefined,
): Promise<CarriedJournal> {
  const store = await openStore(':memory:');
  const archive = archiveOf(store);
  const writer = archive.begin(runId, { task: '' });
  if (carried) {
    writer.addCopy(JSON.parse(gunzipSync(Buffer.from(carried.journal, 'base64')).toString()));
  }
  writer.commit();

  const journal = new Journal(() => {}, {
    archive,
    writer,
    runId,
    isResumed: carried !== undefined,
  });
  decide(journal, carried?.decisions ?? {});
  return {
    caller: { ...outermost(journal), runId },
    pack() {
      writer.commit();
      const packWith = (maxStateBytes: number) =>
        gzipSync(JSON.stringify(archive.read(runId).copy(maxStateBytes))).toString('base64');
      const whole = packWith(MAX_STATE_BYTES);
      // Without its states, an agent goes on with its files, and is told of its variables.
      return overLimit('', whole.length + ROOM_BESIDE_BYTES) ? packWith(0) : whole;
    },
    close: store.close,
  };
}
