import { gunzipSync, gzipSync } from 'node:zlib';
import { decide } from '../../agent/durable/decide.js';
import { Journal } from '../../agent/durable/journal.js';
import { type Caller, outermost } from '../../agent/team/caller.js';
import { archiveOf, openStore } from '../../store/store.js';
import type { Carried } from './messages.js';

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

  const reader = carried && archive.read(runId, { forReplay: true });
  const journal = new Journal(() => {}, { archive, writer, reader });
  decide(journal, carried?.decisions ?? {});
  return {
    caller: { ...outermost(journal), runId },
    pack() {
      writer.commit();
      return gzipSync(JSON.stringify(archive.read(runId).copy())).toString('base64');
    },
    close: store.close,
  };
}
