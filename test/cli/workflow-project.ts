import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { codewright } from '../support/command.js';
import { command } from '../support/in-process.js';
import { projectFolder } from '../support/projects.js';
import { scratchFolder } from '../support/scratch.js';

const IMPORTS = `
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, phase, tool, workflow } from 'codewright';
import { scriptedModel } from 'codewright/testing';
import * as z from 'zod';
`;

/** A workflow whose agent needs an approval, after a fan-out. */
export const PAYING = `
const pay = tool({
  name: 'pay', description: '', input: z.object({ to: z.string() }), needsApproval: true,
  execute: ({ to }) => 'paid ' + to,
});
const code = 'try: final_answer(pay(to="Ada"))\\nexcept ToolError as error: final_answer(str(error))';
const model = () => scriptedModel(['Paying.\\x1b[2J\\n\`\`\`python\\n' + code + '\\n\`\`\`']);

export default workflow({
  name: 'paying',
  resources: { agent: { open: () => new Agent({ model: model(), tools: [pay] }) } },
})
  .phase('each', { over: () => [1, 2], run: ({ item }) => item * 2 })
  .phase('buy', {
    uses: ['agent'],
    run: async ({ ask, resources }) => (await ask(resources.agent, 'Buy it.')).answer,
  });
`;

/** A workflow that holds a resource until there is a file called `go`. */
export const WAITING = `
const db = { open: () => 1, close: () => console.log('db closed') };

export default workflow({ name: 'waiting', resources: { db } }).phase('wait', {
  uses: ['db'],
  async run({ signal }) {
    console.log('now waiting');
    while (!existsSync('go')) await sleep(20, null, { signal });
    return 'went';
  },
});
`;

/** A project with a workflow in `flow.mjs`, or a lone `flow.ts`, and the command as it is run there. */
export function project(source: string, file: 'flow.mjs' | 'flow.ts' = 'flow.mjs') {
  const cwd = file === 'flow.ts' ? scratchFolder() : projectFolder();
  const write = (name: string, text = '') => writeFileSync(join(cwd, name), text);
  const begin = (...args: string[]) => codewright(args, { cwd });
  const cli = (...args: string[]) => command(args, { cwd });
  const run = (...args: string[]) => cli('workflow', file, ...args);
  write(file, IMPORTS + source);
  return { cwd, write, begin, cli, run };
}

/** The words after `codewright` in the last command that the user was told to run. */
export function advisedIn(stderr: string): string[] {
  return [...stderr.matchAll(/codewright ((?:workflow|resume) .*)/g)].at(-1)?.[1]?.split(' ') ?? [];
}
