/** `conversations [STORE]` or `upload STORE FILE`. Prints a number of bytes, for bench/state.js. */
import { readdirSync, readFileSync } from 'node:fs';
import { Agent, createSandbox, openStore } from 'codewright';
import { scriptedModel } from 'codewright/testing';

const [what, path, file = ''] = process.argv.slice(2);
const store = path ? await openStore(path) : undefined;
const sandbox = await createSandbox();
const answering = (/** @type {string} */ code) => `\`\`\`python\n${code}\n\`\`\``;

/** The memory of a process and all below it, with shared pages counted once. @returns {number} */
function treeBytes(/** @type {string} */ pid) {
  // One that has ended, and has not been collected yet, holds nothing.
  if (/^State:\s+Z/m.test(readFileSync(`/proc/${pid}/status`, 'utf8'))) return 0;
  const own = /^Pss: +(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))?.[1];
  const children = readdirSync(`/proc/${pid}/task`).flatMap((task) =>
    readFileSync(`/proc/${pid}/task/${task}/children`, 'utf8').split(' ').filter(Boolean),
  );
  return children.reduce((sum, child) => sum + treeBytes(child), Number(own ?? 0) * 1024);
}

async function conversations() {
  const make = answering(
    'rows = list(range(1000))\nopen("notes", "w").write("n")\nfinal_answer(0)',
  );
  const model = scriptedModel([...Array(2000).fill(make), answering('final_answer(len(rows))')]);
  const agent = new Agent({ model, sandbox, store });
  for (let number = 0; number < 2000; number += 1) {
    await agent.run('Go.', { conversation: `c${number}` });
  }
  const { answer } = await agent.run('Go on.', { conversation: 'c0' });
  if (answer !== 1000) throw new Error(`the first conversation gave ${answer}`);

  // Those that are being closed are gone by then.
  await new Promise((resolve) => setTimeout(resolve, 500));
  const bytes = treeBytes(String(process.pid));
  await agent.close();
  return bytes;
}

async function upload() {
  const look = answering('import os\nfinal_answer(len(os.listdir()))');
  const agent = new Agent({ model: scriptedModel([look, look]), sandbox, store });
  await agent.run('Warm up.');
  const before = process.memoryUsage.rss();
  const { answer } = await agent.run('Go.', { files: [file], conversation: 'c' });
  if (answer !== 1) throw new Error(`the kernel has ${answer} files`);
  await agent.close();
  return process.resourceUsage().maxRSS * 1024 - before;
}

console.log(await (what === 'upload' ? upload() : conversations()));
await Promise.all([store?.close(), sandbox.close()]);
