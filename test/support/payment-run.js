/** A run with calls in parallel, an approval and a timeout, which logs all that it does. */
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const CELLS = [
  `import asyncio, random
async def ask(n):
    try: return await quote.aio(n)
    except ToolError as error: return "unknown" if "unknown" in str(error) else error
token = random.randrange(10 ** 9)
quotes = await asyncio.gather(*map(ask, [1, 2, 3, token]))
open("log", "a").write("a")
print(quotes)`,
  'token = 0\nawait ask(5)\nopen("log", "a", buffering=1).write("b\\n")\nimport time\ntime.sleep(600)',
  `async def settle():
    try: return await pay.aio(token)
    except ToolError as error: return "unknown" if "unknown" in str(error) else error
paid, again = await asyncio.gather(settle(), ask(1))
open("log", "a").write("c")`,
  'final_answer({"token": token, "quotes": quotes, "paid": paid, "log": open("log").read()})',
];

/** `tick` is called at each point where the host might die. */
export async function paymentRun(
  { Agent, openStore, tool, scriptedModel },
  { folder, sandbox, tick },
) {
  const log = (...words) => {
    tick();
    appendFileSync(join(folder, 'calls.txt'), `${words.join(' ')}\n`);
    tick();
  };
  const input = { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] };
  const logged = (name, needsApproval) =>
    tool({
      name,
      description: '',
      input,
      needsApproval,
      async execute({ n }, { callId }) {
        log(name, callId, n);
        await sleep(n % 4);
        tick();
        return n + 1;
      },
    });
  const reply = (messages) => {
    const step = messages.filter(({ role }) => role === 'assistant').length + 1;
    log('model', step);
    return `\`\`\`python\n${CELLS[step - 1]}\n\`\`\``;
  };

  const store = await openStore(join(folder, 'runs.db'));
  const tools = [logged('quote', false), logged('pay', true)];
  const agent = new Agent({ model: scriptedModel(CELLS.map(() => reply)), tools, store, sandbox });
  const drain = async (events) => {
    let last;
    for await (last of events) if (last.type !== 'text-delta') tick();
    return last.result;
  };

  try {
    const isNew = !(await store.getRun('run'));
    let result = await drain(
      isNew ? agent.stream('Pay.', { runId: 'run' }) : agent.resumeStream('run'),
    );
    if (result.status !== 'paused') return result;

    const [{ id }] = result.approvals;
    log('approve', id);
    result = await drain(agent.resumeStream('run', { approvals: { [id]: { approved: true } } }));
    return result;
  } finally {
    await agent.close();
    await store.close();
  }
}
