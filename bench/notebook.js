import { createSandbox, runNotebook } from 'codewright';
import { compare, race } from './measure.js';
import { startRival } from './rivals.js';

const CELLS = [
  'import numpy as np\nimport pandas as pd',
  `rows = np.arange(10_000)
sales = pd.DataFrame({
    "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rows % 365, unit="D"),
    "region": np.array(["north", "south", "east", "west"])[rows % 4],
    "units": rows % 17,
    "price": 5 + rows % 11,
})`,
  'sales.head()',
  'sales["revenue"] = sales.units * sales.price',
  'sales[["units", "price", "revenue"]].describe()',
  'by_region = sales.groupby("region").revenue.agg(["sum", "mean"])\nby_region',
  'sales.pivot_table(index=sales.day.dt.month, columns="region", values="revenue", aggfunc="sum")',
  'sales.merge(by_region, on="region").nlargest(5, "revenue")',
  'sales.set_index("day").revenue.resample("W").sum().tail()',
  'print(sales.revenue.sum())',
];
const revenues = Array.from({ length: 10_000 }, (_, row) => (row % 17) * (5 + (row % 11)));
const EXPECTED = `${revenues.reduce((sum, each) => sum + each)}\n`;

const NOTEBOOK = {
  nbformat: 4,
  nbformat_minor: 4,
  metadata: {},
  cells: CELLS.map((source) => ({
    cell_type: 'code',
    metadata: {},
    source,
    execution_count: null,
    outputs: [],
  })),
};

/** Each side starts a new kernel, runs every cell, and ends the kernel. */
export async function benchNotebook() {
  const sandbox = await createSandbox({ backend: 'native', packages: ['pandas'] }).catch((error) =>
    console.log(`\n${error.message}`),
  );
  if (!sandbox) return [];

  const rival = await startRival(['nbclient', 'ipykernel', 'pandas']);
  const asked = {
    job: 'nbclient notebook',
    notebook: JSON.stringify(NOTEBOOK),
    expected: EXPECTED,
  };
  const nbclient = async () => (await rival.ask(asked)).ms ?? Number.NaN;
  const ours = async () => {
    const { output, results } = await runNotebook(NOTEBOOK, { sandbox });
    if (results.at(-1)?.stdout !== EXPECTED) throw new Error(`the notebook gave ${output}`);
  };

  await race(1, { ours, nbclient });
  const times = await race(9, { ours, nbclient });
  await Promise.all([sandbox.close(), rival.close()]);
  const work = 'A ten-cell pandas notebook';
  return [compare(work, times.ours, ['nbclient', times.nbclient], { atLeast: 10 })];
}
