/**
 * `node scripts/check-chart.js wasm|native FILE` charts a CSV with pandas, matplotlib and SciPy, and
 * saves the picture. On `wasm` those are Pyodide's own builds, so it needs Pyodide's CDN or a copy.
 */
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { createSandbox } from 'codewright';

const CSV = 'day,amount\n2024-01-05,1\n2024-01-20,2\n2024-02-01,5\n2024-03-09,7\n';
const CHART = `import pandas as pd
from scipy import linalg, stats

sales = pd.read_csv("sales.csv", parse_dates=["day"])
days = sales.day.dt.tz_localize("Europe/Oslo")
totals = sales.groupby(days.dt.month).amount.sum()
totals.plot.bar(title="Sales by month")
slope = stats.linregress(totals.index, totals).slope
final_answer([totals.tolist(), round(slope, 6), round(linalg.det([[2, 1], [1, 2]]), 6)])`;

const [backend, path] = process.argv.slice(2);
if ((backend !== 'wasm' && backend !== 'native') || !path) {
  console.error('Usage: node scripts/check-chart.js wasm|native FILE');
  process.exit(2);
}

const sandbox = await createSandbox({
  backend,
  packages: ['pandas', 'matplotlib', 'scipy'],
  limits: { timeoutMs: 300_000 },
});
try {
  // On `wasm` the first makes the image, and the second only loads it.
  for (const which of ['first', 'second']) {
    const started = performance.now();
    const kernel = await sandbox.open();
    console.log(`The ${which} kernel opened in ${Math.round(performance.now() - started)} ms.`);

    await kernel.writeFile('sales.csv', CSV);
    const cell = await kernel.run(CHART);
    assert.equal(cell.status, 'ok', cell.error?.traceback || cell.error?.message);
    assert.deepEqual(cell.answer?.value, [[3, 5, 7], 2, 3]);

    const picture = Buffer.from(await kernel.readFile('figure-1.png'));
    assert.equal(picture.toString('latin1', 1, 4), 'PNG');
    writeFileSync(path, picture);
    await kernel.close();
  }
} finally {
  await sandbox.close();
}
console.log(`Saved ${path}.`);
