/** What scripts/check-container.js runs inside. Its first argument holds a secret, as a token might. */
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { createSandbox } from 'codewright';

const secret = process.argv[2] ?? '';
const canary = '/dev/shm/canary';
writeFileSync(canary, secret);
assert.equal(process.env.CANARY, secret);

const sandbox = await createSandbox({ packages: ['pandas', 'matplotlib'] });
assert.deepEqual([sandbox.backend, sandbox.jail], ['native', 'landlock']);
const kernel = await sandbox.open();

await kernel.writeFile('sales.csv', 'city,sales\nOslo,3\nRome,5\nOslo,4\n');
const chart = await kernel.run(`import pandas
totals = pandas.read_csv("sales.csv").groupby("city").sales.sum()
totals.plot.bar().figure.savefig("sales.png")
final_answer(totals.to_dict())`);
assert.deepEqual([chart.error, chart.stderr], [undefined, '']);
assert.deepEqual(chart.answer?.value, { Oslo: 7, Rome: 5 });
assert.equal(Buffer.from(await kernel.readFile('sales.png')).toString('latin1', 1, 4), 'PNG');

const work = await kernel.run(`import multiprocessing, subprocess
for _ in range(200): subprocess.run("echo | true | true", shell=True, check=True)
with multiprocessing.Pool(2) as pool: final_answer(pool.map(abs, [-1, -2]))`);
assert.deepEqual(work.answer?.value, [1, 2], work.error?.traceback);
assert.equal((await kernel.run('while True: pass', { timeoutMs: 200 })).state, 'restored');

const refusals = {
  [canary]: 'FileNotFoundError',
  '/app/canary': 'PermissionError',
  [`/proc/${process.pid}/environ`]: 'PermissionError',
  // To a guest, a process outside its kernel seems to have ended.
  [`/proc/${process.pid}/cmdline`]: 'ProcessLookupError',
};
for (const [path, refusal] of Object.entries(refusals)) {
  assert.ok(readFileSync(path, 'utf8').includes(secret), `the host can read ${path}`);
  const cell = await kernel.run(`open("${path}").read()`);
  assert.equal(cell.error?.name, refusal, path);
}
assert.ok(!(await kernel.run('import os\nprint(os.environ)')).stdout.includes(secret));

await sandbox.close();
console.log(
  `As user ${process.getuid?.()}: charted with pandas under Landlock, and read no canary.`,
);
