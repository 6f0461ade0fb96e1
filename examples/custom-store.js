// A store of your own. This one keeps runs in a Map: put your database where that is.
// Run it with: node examples/custom-store.js
import { Agent, CodewrightError, createMemory, encodeEvent, openStore, tool } from 'codewright';

/** @import { RunReader, RunStorage, RunSummary, RunWriter, WorkflowEvent } from 'codewright' */

/**
 * @typedef {object} Run All that is kept of one.
 * @property {RunSummary} summary
 * @property {WorkflowEvent[]} events
 * @property {{ part: string, name: string, value: unknown }[]} records
 * @property {{ part: string, slot: string, name: string, data: Uint8Array }[]} files
 * @property {({ part: string } & ReturnType<RunReader['states']>[number])[]} states
 * @property {ReturnType<RunReader['leftDecisions']>} decisions
 * @property {ReturnType<RunReader['follows']>} [follows]
 */

/** @returns {RunStorage} */
function mapStorage() {
  /** @type {Map<string, Run>} */
  const runs = new Map();
  // Runs share these. To free those that no state names any longer is left out here.
  const chunks = new Map();

  /** @param {string} id */
  function get(id) {
    const run = runs.get(id);
    if (run) return run;
    throw new CodewrightError('run-not-found', `There is no run ${id}.`);
  }

  /** @param {Run} run @returns {RunReader} */
  const readerOf = (run) => ({
    events: (after = 0) => run.events.filter(({ seq }) => seq > after),
    lastEvent: () => run.events.at(-1),
    shownSeq: () => 0,
    follows: () => run.follows,
    records: (part, name) =>
      run.records.filter((row) => row.part === part && row.name === name).map(({ value }) => value),
    leftDecisions: () => run.decisions,
    fileNames: (part) => run.files.filter((file) => file.part === part),
    file: (name, { part, slot }) =>
      run.files.findLast(
        (file) =>
          file.name === name &&
          file.part === (part ?? file.part) &&
          file.slot === String(slot ?? file.slot),
      ),
    states: (part) => run.states.filter((state) => state.part === part),
  });

  /** @param {Run} run @returns {RunWriter} */
  function writerOf(run) {
    /** @type {RunWriter['release']} */
    const release = (status, error) => {
      run.summary = { ...run.summary, status, error, updatedAt: new Date() };
    };
    release('running');
    return {
      reader: readerOf(run),
      hideKeys() {},
      addEvent: (event) => run.events.push(event),
      addRecord: (part, name, value) =>
        run.records.push({ part, name, value: structuredClone(value) }),
      setFollows: (point) => Object.assign(run, { follows: point }),
      addFiles: (part, slot, files) =>
        run.files.push(...files.map(({ name, data }) => ({ part, slot: `${slot}`, name, data }))),
      chunksFor: () => ({
        put: (hash, data) => chunks.set(hash, new Uint8Array(data)),
        get: (hash) => chunks.get(hash),
      }),
      addState: (part, mark, state) =>
        run.states.push({ part, ...mark, bytes: 0, open: () => state, discard() {} }),
      dropStates() {},
      // A database would hold all of the above back until here, and write it in one transaction.
      commit() {},
      release,
      abandon: release,
    };
  }

  const turns = createMemory();

  /** @type {RunStorage['list']} */
  function list({ limit, before, conversation, isPaused }) {
    const all = [...runs.values()].map(({ summary }) => summary).reverse();
    return all
      .slice(before === undefined ? 0 : all.indexOf(get(before).summary) + 1)
      .filter((run) => conversation === undefined || run.conversation === conversation)
      .filter((run) => !isPaused || run.status === 'paused')
      .slice(0, limit);
  }

  /** @type {RunStorage['delete']} */
  function erase(ids) {
    const busy = ids.find((id) => get(id).summary.status === 'running');
    if (busy) throw new CodewrightError('run-busy', `${busy} is running.`);
    for (const id of ids) runs.delete(id);
  }

  return {
    // A turn goes with its run, and a conversation's runs go with it.
    memory: {
      save: turns.save,
      load: async (id) => (await turns.load(id)).filter(({ runId }) => runs.has(runId)),
      async replace(id, kept) {
        await turns.clear(id);
        for (const turn of kept) await turns.save(id, turn);
      },
      async clear(conversation) {
        erase(list({ limit: runs.size, conversation }).map(({ runId }) => runId));
        await turns.clear(conversation);
      },
    },
    // Nothing here outlives the process, so no API key needs hiding.
    hideKeys() {},
    list,
    find: (id) => runs.get(id)?.summary,
    read: (id) => readerOf(get(id)),
    eventsAfter: (id, after) =>
      readerOf(get(id))
        .events(after)
        .map((event) => ({ seq: event.seq, body: encodeEvent(event) })),
    begin(runId, heading) {
      if (runs.has(runId)) throw new CodewrightError('run-exists', `There is a run ${runId}.`);
      const now = new Date();
      /** @type {RunSummary} */
      const summary = { runId, ...heading, status: 'running', startedAt: now, updatedAt: now };
      runs.set(runId, { summary, events: [], records: [], files: [], states: [], decisions: {} });
      return writerOf(get(runId));
    },
    takeOver(id) {
      const before = get(id).summary;
      if (before.status === 'running') throw new CodewrightError('run-busy', `${id} is running.`);
      return { writer: writerOf(get(id)), before };
    },
    leaveDecisions(id, decisions) {
      get(id).decisions = { ...decisions, ...get(id).decisions };
    },
    delete: erase,
    prune: () => ({ runs: 0, freedBytes: 0 }),
    close() {},
  };
}

const store = await openStore(mapStorage());
const refund = tool({
  name: 'refund',
  description: 'Refunds the order.',
  needsApproval: true,
  execute: () => 'refunded',
});

const first = new Agent({ tools: [refund], store });
let result = await first.run('Refund the order.');
await first.close();
console.log(result.status);

// Another agent goes on from what the store holds.
const second = new Agent({ tools: [refund], store });
if (result.status === 'paused') {
  const approvals = Object.fromEntries(result.approvals.map(({ id }) => [id, { approved: true }]));
  result = await second.resume(result.runId, { approvals });
}
console.log(result.answer);
await second.close();
