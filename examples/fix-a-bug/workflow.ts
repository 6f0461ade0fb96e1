// npx codewright workflow examples/fix-a-bug/workflow.ts
import { Agent, createSandbox, workflow } from 'codewright';
import { z } from 'zod';
import { openProject, original, testWith } from './project.js';

const REPORT = 'Ten pens at 100 cents cost 1000 cents. With the bulk price it should be 800.';

export default workflow({
  name: 'fix-a-bug',
  description: 'Reproduces a bug with a failing test, patches it, and verifies the patch.',
  input: z.object({ bug: z.string().default(REPORT).describe('What goes wrong.') }),
  resources: { sandbox: { open: () => createSandbox() } },
})
  .resource('project', {
    uses: ['sandbox'],
    open: ({ resources }) => openProject(resources.sandbox),
  })
  .resource('engineer', {
    uses: ['sandbox'],
    open: ({ resources: { sandbox } }) => new Agent({ name: 'engineer', sandbox }),
  })
  .phase('reproduce', {
    uses: ['project', 'engineer'],
    retries: 1,
    async run({ input, resources: { project, engineer }, ask }) {
      const source = await original('project/prices.py');
      const task = `prices.py has a bug: ${input.bug}\n\n${source}
Answer with the text of a unittest file that fails because of this bug.`;
      const { answer: test } = await ask(engineer, task, { output: z.string() });

      const { ran, failed, broken, log } = await testWith(project, { 'test_bug.py': test });
      if (failed === 0 || broken > 0) throw new Error(`The test does not show the bug:\n${log}`);
      return { source, test, ran, log };
    },
  })
  .phase('patch', {
    uses: ['project', 'engineer'],
    async run({ results: { reproduce }, resources: { project, engineer }, discuss }) {
      const { messages } = await discuss({
        agents: [engineer],
        task: `This is prices.py:\n\n${reproduce.source}\nIts tests say:\n\n${reproduce.log}
Answer with the whole text of prices.py, corrected.`,
        maxIterations: 3,
        async until(channel) {
          const source = channel.messages.at(-1)?.text ?? '';
          const files = { 'prices.py': source, 'test_bug.py': reproduce.test };
          const { failed, broken, log } = await testWith(project, files);
          return failed + broken === 0 || log;
        },
      });
      return { source: messages.findLast(({ from }) => from === 'engineer')?.text ?? '' };
    },
  })
  .phase('verify', {
    uses: ['project'],
    // No model has a say here, and the tests are those from before the patch.
    async run({ results: { reproduce, patch }, resources: { project } }) {
      const { ran, failed, broken, log } = await testWith(project, {
        'prices.py': patch.source,
        'test_prices.py': await original('project/test_prices.py'),
        'test_bug.py': reproduce.test,
      });
      if (ran < reproduce.ran || failed + broken > 0) throw new Error(`Not fixed:\n${log}`);
      return `All ${ran} tests pass.`;
    },
  });
