import { readFile } from 'node:fs/promises';
import type { Kernel, Sandbox } from 'codewright';
import { z } from 'zod';

const report = z.object({ ran: z.int(), failed: z.int(), broken: z.int(), log: z.string() });

/** One of this example's own files. */
export const original = (name: string) => readFile(new URL(name, import.meta.url), 'utf8');

/** A kernel that holds a copy of the project. */
export async function openProject(sandbox: Sandbox): Promise<Kernel> {
  const kernel = await sandbox.open();
  for (const name of ['prices.py', 'test_prices.py']) {
    await kernel.writeFile(name, await original(`project/${name}`));
  }
  return kernel;
}

/** Puts these files in the project, and runs all of its tests. */
export async function testWith(kernel: Kernel, files: Record<string, string>) {
  for (const [name, text] of Object.entries(files)) await kernel.writeFile(name, text);
  const code = `${await original('run_tests.py')}\nfinal_answer(run_tests())`;
  const { answer, error } = await kernel.run(code, { timeoutMs: 10_000 });
  const ended = { ran: 0, failed: 0, broken: 1, log: error?.traceback ?? 'The tests never ended.' };
  return report.safeParse(answer?.value).data ?? ended;
}
