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
 * @property {AbortController} [stop]
 */

/** @returns {RunStorage} */
function mapStorage() {
  /** @type {Map<string, Run>} */
  const runs = new Map();
  // Runs share these. To free those that no state names any longer is left out here.
  const chunks = new Map();
  /** @type {Set<Run>} Those that are under way, in order. */
  const line = new Set();
  const isUnderWay = (/** @type {Run} */ { summary }) =>
    ['queued', 'running'].includes(summary.status);

  /** @param {string} id */
  function get(id) {
    const run = runs.get(id);
    if (run) return run;
    throw new CodewrightError('run-not-found', `There is no run ${id}.`);
  }

  /** @param {Run} run @returns {RunReader} */
  const readerOf = (run) => ({
    events: async (after = 0) => run.events.filter(({ seq }) => seq > after),
    lastEvent: async () => run.events.at(-1),
    shownSeq: () => 0,
    follows: () => run.follows,
    records: (part, name) =>
      run.records.filter((row) => row.part === part && row.name === name).map(({ value }) => value),
    leftDecisions: () => run.decisions,
    fileNames: (part) => run.files.filter((file) => file.part === part),
    file: async (name, { part, slot }) =>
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
    const release = async (status, error) => {
      run.summary = { ...run.summary, status, error, updatedAt: new Date() };
      if (isUnderWay(run)) return void line.add(run);
      line.delete(run);
      run.stop = undefined;
    };
    run.stop ??= new AbortController();
    void release('running');
    return {
      reader: readerOf(run),
      signal: run.stop.signal,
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
        run.states.push({ part, ...mark, bytes: 0, open: async () => state, async discard() {} }),
      dropStates() {},
      // A database would hold all of the above back until here, and write it in one transaction.
      commit() {},
      release,
      abandon: release,
    };
  }

  const turns = createMemory();

  /** @type {RunStorage['list']} */
  async function list({ limit, before, conversation, user, isPaused }) {
    const all = [...runs.values()].map(({ summary }) => summary).reverse();
    return all
      .slice(before === undefined ? 0 : all.indexOf(get(before).summary) + 1)
      .filter((run) => conversation === undefined || run.conversation === conversation)
      .filter((run) => user === undefined || run.user === user)
      .filter((run) => !isPaused || run.status === 'paused')
      .slice(0, limit);
  }

  /** @type {RunStorage['delete']} */
  async function erase(ids) {
    const busy = ids.find((id) => isUnderWay(get(id)));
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
        await erase((await list({ limit: runs.size, conversation })).map(({ runId }) => runId));
        await turns.clear(conversation);
      },
    },
    // Nothing here outlives the process, so no API key needs hiding.
    hideKeys() {},
    list,
    async threads({ limit, user, search = '', statuses, kind }) {
      /** @type {Map<unknown, RunSummary[]>} */
      const threads = new Map();
      for (const run of await list({ limit: runs.size, user })) {
        const key = run.conversation ?? run;
        threads.set(key, [...(threads.get(key) ?? []), run]);
      }
      const words = search.toLowerCase().split(/\s+/);
      return [...threads.values()]
        .flatMap(([last, ...earlier]) => {
          const text = [last, ...earlier].map((run) => `${run?.title ?? ''} ${run?.task}`).join();
          const isFound = last && words.every((word) => text.toLowerCase().includes(word));
          return isFound ? [{ first: earlier.at(-1) ?? last, last }] : [];
        })
        .filter(({ last }) => !statuses || statuses.includes(last.status))
        .filter(({ last }) => !kind || kind === (last.workflow ? 'workflow' : 'agent'))
        .slice(0, limit);
    },
    async setTitle(id, title) {
      const { conversation } = get(id).summary;
      for (const { summary } of runs.values()) {
        const isNamed =
          summary.runId === id || (conversation && summary.conversation === conversation);
        if (isNamed) summary.title = title;
      }
    },
    find: async (id) => runs.get(id)?.summary,
    read: async (id) => readerOf(get(id)),
    eventsAfter: async (id, after) => ({
      events: get(id)
        .events.filter(({ seq }) => seq > after)
        .map((event) => ({ seq: event.seq, body: encodeEvent(event) })),
      isUnderWay: isUnderWay(get(id)),
    }),
    line: async (wanted) =>
      [...line]
        .map((run) => run.summary)
        .filter((run) => wanted === undefined || run.conversation === wanted)
        .map(({ runId, conversation = null, user = null }) => ({
          runId,
          conversation,
          user,
          isStopping: Boolean(get(runId).stop?.signal.aborted),
        })),
    tokensUsed: async (user, since) =>
      [...runs.values()]
        .flatMap((run) => (run.summary.user === user ? run.events : []))
        .filter(({ time }) => time >= since.getTime())
        .reduce((sum, event) => sum + ('usage' in event ? event.usage.totalTokens : 0), 0),
    // Whoever waits also looks twice a second.
    watch: () => ({ cancel() {} }),
    askToStop: async (id) => get(id).stop?.abort(),
    async begin(runId, heading) {
      if (runs.has(runId)) throw new CodewrightError('run-exists', `There is a run ${runId}.`);
      const now = new Date();
      /** @type {RunSummary} */
      const summary = { runId, ...heading, status: 'running', startedAt: now, updatedAt: now };
      runs.set(runId, { summary, events: [], records: [], files: [], states: [], decisions: {} });
      return writerOf(get(runId));
    },
    async takeOver(id) {
      const before = get(id).summary;
      if (before.status === 'running') throw new CodewrightError('run-busy', `${id} is running.`);
      return { writer: writerOf(get(id)), before };
    },
    async leaveDecisions(id, decisions) {
      get(id).decisions = { ...decisions, ...get(id).decisions };
    },
    delete: erase,
    prune: async () => ({ runs: 0, freedBytes: 0 }),
    async close() {},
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
