// A kernel on its own, with no model: variables last, and a stopped cell is undone.
import { createSandbox } from 'codewright';

const sandbox = await createSandbox();
const kernel = await sandbox.open();

const first = await kernel.run('squares = [n * n for n in (1, 2, 3)]\nsquares');
console.log(first.value);

const stopped = await kernel.run('squares.clear()\nwhile True: pass', { timeoutMs: 200 });
console.log(stopped.status, stopped.state);

const last = await kernel.run('final_answer(sum(squares))');
console.log(last.answer?.value);

await sandbox.close();
