/**
 * Compares what the built package promises with the reports in api/: its types, its command line
 * and its routes. `--write` rewrites the reports.
 */
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { createTwoFilesPatch } from 'diff';
import { commandReport } from './api-report/command.js';
import { checkNaming } from './api-report/naming.js';
import { routesReport } from './api-report/routes.js';
import { typeReports } from './api-report/types.js';

const ADVICE = `The public API differs from the reports in api/, as shown above.
All that they hold is supported for good, so undo any change that removes or narrows something.
If the change is meant, run \`npm run api -- --write\` and commit api/.`;

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const { values: flags } = parseArgs({ options: { write: { type: 'boolean' } } });

checkNaming();
const built = new Map([
  ['command.txt', await commandReport()],
  ['routes.yaml', await routesReport()],
  ...typeReports(),
]);

if (flags.write) rmSync('api', { recursive: true, force: true });
mkdirSync('api', { recursive: true });
if (flags.write) for (const [name, text] of built) writeFileSync(`api/${name}`, text);

const kept = new Map(readdirSync('api').map((name) => [name, readFileSync(`api/${name}`, 'utf8')]));
const patches = [...new Set([...kept.keys(), ...built.keys()])].flatMap((name) => {
  const [before, after] = [kept.get(name) ?? '', built.get(name) ?? ''];
  return before === after ? [] : createTwoFilesPatch(`api/${name}`, 'as built', before, after);
});

if (patches.length === 0) console.log(`The ${built.size} reports in api/ match the build.`);
else {
  console.error([...patches, ADVICE].join('\n'));
  process.exitCode = 1;
}
