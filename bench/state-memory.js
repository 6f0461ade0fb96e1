/** `conversations [STORE]` or `upload STORE FILE`. Prints a number of bytes, for bench/state.js. */
import { Agent, createSandbox, openStore } from 'codewright';
import { scriptedModel } from 'codewright/testing';
import { treeMemory } from './tree-memory.js';

const [what, path, file = ''] = process.argv.slice(2);
const store = path ? await openStore(path) : undefined;
const sandbox = await createSandbox();
const answering = (/** @type {string} */ code) => `\`\`\`python\n${code}\n\`\`\``;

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
  const bytes = treeMemory(process.pid).bytes;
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
