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
      const before = await runTests(await sandbox.open());
      if (before.failed.length === 0) throw new Error(`No test fails:\n${before.log}`);
      return before;
    },
  })
  .phase('patch', {
    uses: ['engineer'],
    async run({ results: { reproduce }, resources: { engineer }, ask }) {
      const task = `pytest says:\n\n${reproduce.log}\nMend the code, and not the tests. Then run pytest again.`;
      const { files } = await ask(engineer, task);
      const sources = files.filter(({ name }) => name.endsWith('.py') && !TEST_FILE.test(name));
      return Object.fromEntries(
        sources.map(({ name, data }) => [name, Buffer.from(data).toString()]),
      );
    },
  })
  .phase('verify', {
    uses: ['sandbox'],
    // No model has a say here: the copy is new, and its tests are those from before the patch.
    async run({ input, results: { reproduce, patch }, resources: { sandbox } }) {
      const kernel = await sandbox.open();
      for (const [name, text] of Object.entries(patch)) await kernel.writeFile(name, text);
      const changes = await kernel.changes();

      const { passed, failed, log } = await runTests(kernel);
      const wanted = [...reproduce.passed, ...reproduce.failed];
      const isFixed = failed.length === 0 && wanted.every((test) => passed.includes(test));
      if (!isFixed) throw new Error(`Not fixed:\n${log}`);
      if (input.apply) await changes.apply();
      return changes.diff;
    },
  });
