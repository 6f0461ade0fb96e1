/**
 * Writes all that follows from the source's declarations: docs/reference/, codewright.schema.json
 * and the facts behind flags. `--check` writes nothing, and fails if any of them is stale.
 */
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { createJiti } from 'jiti';
import { cliPage, configPage, errorsPage, eventsPage, optionsPage } from './reference/pages.js';
import { describedConfig, editorSchema, flagFacts } from './reference/schemas.js';
import { PublicTypes } from './reference/types.js';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const { values: flags } = parseArgs({ options: { check: { type: 'boolean' } } });
const jiti = createJiti(import.meta.url);

const types = new PublicTypes('src');
const config = describedConfig(types);
update('codewright.schema.json', editorSchema(config));
update('src/cli/options.generated.ts', flagFacts(types));

// The program is loaded only now, as it imports the file above.
/** @type {typeof import('../src/cli/program.js')} */
const { createProgram } = await jiti.import('../src/cli/program.js');
/** @type {typeof import('../src/core/errors.js')} */
const { ERRORS } = await jiti.import('../src/core/errors.js');

update('docs/reference/options.md', optionsPage(types));
update('docs/reference/config.md', configPage(config));
update('docs/reference/cli.md', cliPage(createProgram()));
update('docs/reference/events.md', eventsPage(types));
update('docs/reference/errors.md', errorsPage(types, ERRORS));

/** @param {string} path @param {string} draft */
function update(path, draft) {
  const text = format(path, draft);
  if (existsSync(path) && readFileSync(path, 'utf8') === text) return;
  if (flags.check) {
    console.error(`${path} is stale. Run \`npm run reference\`, and commit what it writes.`);
    process.exitCode = 1;
  } else {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
    console.log(`Wrote ${path}`);
  }
}

/** As the linter wants it. @param {string} path @param {string} input */
function format(path, input) {
  const biome = createRequire(import.meta.url).resolve('@biomejs/biome/bin/biome');
  const args = [biome, 'format', '--stdin-file-path', path];
  return execFileSync(process.execPath, args, { input, encoding: 'utf8' });
}
