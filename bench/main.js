/** `npm run bench [-- NAME…]` prints Markdown tables. Each ratio comes from this one run. */
import { availableParallelism, cpus } from 'node:os';
import { benchConsole } from './console.js';
import { benchDocker } from './docker.js';
import { benchGrowth } from './growth.js';
import { benchLatency } from './latency.js';
import { printTable } from './measure.js';
import { benchNative } from './native.js';
import { benchNetwork } from './network.js';
import { benchNotebook } from './notebook.js';
import { benchState } from './state.js';
import { benchStore } from './store.js';
import { benchToolsmith } from './toolsmith.js';
import { benchTransfer } from './transfer.js';
import { benchWasm } from './wasm.js';
import { benchWorkflow } from './workflow.js';
import { benchWorkspace } from './workspace.js';

const BENCHMARKS = {
  native: benchNative,
  latency: benchLatency,
  wasm: benchWasm,
  transfer: benchTransfer,
  docker: benchDocker,
  network: benchNetwork,
  notebook: benchNotebook,
  store: benchStore,
  state: benchState,
  growth: benchGrowth,
  toolsmith: benchToolsmith,
  workflow: benchWorkflow,
  workspace: benchWorkspace,
  console: benchConsole,
};

const wanted = process.argv.slice(2);
console.log(
  `${availableParallelism()} cores of ${cpus()[0]?.model}, ${process.platform}, Node ${process.versions.node}`,
);
for (const [name, run] of Object.entries(BENCHMARKS)) {
  if (wanted.length === 0 || wanted.includes(name)) printTable(name, await run());
}
