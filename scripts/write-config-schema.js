/** Writes codewright.schema.json from the zod schema. Run it after changing an option. */
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { createJiti } from 'jiti';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const FILE = 'codewright.schema.json';

/** @type {{ editorSchema(): object }} */
const { editorSchema } = await createJiti(import.meta.url).import(
  '../src/config/file/json-schema.ts',
);
writeFileSync(FILE, JSON.stringify(editorSchema()));

const biome = createRequire(import.meta.url).resolve('@biomejs/biome/bin/biome');
execFileSync(process.execPath, [biome, 'format', '--write', FILE], { stdio: 'inherit' });
