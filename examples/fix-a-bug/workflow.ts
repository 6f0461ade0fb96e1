// npx codewright workflow examples/fix-a-bug/workflow.ts [--folder PATH] [--apply]
import { readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { Agent, createSandbox, type Kernel, workflow } from 'codewright';
import { z } from 'zod';

const PROJECT = fileURLToPath(new URL('project', import.meta.url));
const TEST_FILE = /(^|\/)(test_[^/]*|[^/]*_test|conftest)\.py$/;

const names = z.array(z.string());
const report = z.object({ passed: names, failed: names, log: z.string() });

async function runTests(kernel: Kernel) {
  const source = await readFile(new URL('run_tests.py', import.meta.url), 'utf8');
  const { answer, error } = await kernel.run(`${source}\nfinal_answer(run_tests())`);
  const ended = { passed: [], failed: [], log: error?.traceback ?? 'The tests never ended.' };
  return report.safeParse(answer?.value).data ?? ended;
}

/** A hash of each Python file, by its name. */
async function hashSources(kernel: Kernel) {
  const source = await readFile(new URL('hash_sources.py', import.meta.url), 'utf8');
  const { answer } = await kernel.run(`${source}\nfinal_answer(hash_sources())`);
  return z.record(z.string(), z.string()).parse(answer?.value);
}

export default workflow({
  name: 'fix-a-bug',
  description: 'Runs pytest, has an agent mend what fails, and ends with a verified diff.',
  input: z.object({
    folder: z.string().default(PROJECT).describe('The project.'),
    apply: z.boolean().default(false).describe('Write the fix to the project.'),
  }),
})
  .resource('sandbox', {
    // Each of its kernels gets a private copy of the project.
    open: ({ input }) => createSandbox({ workspace: input.folder, packages: ['pytest'] }),
  })
  .resource('engineer', {
    uses: ['sandbox'],
    open: ({ resources: { sandbox } }) => new Agent({ name: 'engineer', sandbox }),
  })
  .phase('reproduce', {
    uses: ['sandbox'],
    async run({ resources: { sandbox } }) {
      const kernel = await sandbox.open();
      const hashes = await hashSources(kernel);
      const before = await runTests(kernel);
      if (before.failed.length === 0) throw new Error(`No test fails:\n${before.log}`);
      return { ...before, hashes };
    },
  })
  .phase('patch', {
    uses: ['engineer'],
    async run({ results: { reproduce }, resources: { engineer }, ask }) {
      const task = `pytest says:\n\n${reproduce.log}\nMend the code, and not the tests. Then run pytest again, in a new process if you can start one.`;
      const { files, changes } = await ask(engineer, task);
      const isSource = ({ name }: { name: string }) =>
        name.endsWith('.py') && !TEST_FILE.test(name);
      const changed = changes?.files.filter(isSource) ?? [];
      return {
        removed: changed.filter(({ kind }) => kind === 'removed').map(({ name }) => name),
        written: files
          .filter((file) => changed.some(({ name }) => name === file.name))
          .map(({ name, data }) => ({ name, base64: Buffer.from(data).toString('base64') })),
      };
    },
  })
  .phase('verify', {
    uses: ['sandbox'],
    // No model has a say here: the copy is new, and its tests are those from before the patch.
    async run({ input, results: { reproduce, patch }, resources: { sandbox } }) {
      const kernel = await sandbox.open();
      // This copy has the user's latest edits, which the agent's whole files would overwrite.
      const hashes = await hashSources(kernel);
      const touched = [...patch.removed, ...patch.written.map(({ name }) => name)];
      const edited = touched.filter((name) => hashes[name] !== reproduce.hashes[name]);
      if (edited.length > 0) throw new Error(`Edited meanwhile: ${edited.join(', ')}. Run again.`);

      await kernel.run(`import os\nfor name in ${JSON.stringify(patch.removed)}: os.remove(name)`);
      for (const { name, base64 } of patch.written) {
        await kernel.writeFile(name, Buffer.from(base64, 'base64'));
      }
      const changes = await kernel.changes();

      const { passed, failed, log } = await runTests(kernel);
      const wanted = [...reproduce.passed, ...reproduce.failed];
      const isFixed = failed.length === 0 && wanted.every((test) => passed.includes(test));
      if (!isFixed) throw new Error(`Not fixed:\n${log}`);
      if (input.apply) await changes.apply();
      return changes.diff;
    },
  });
