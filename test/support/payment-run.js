/** A run with calls in parallel, parallel approvals and a crash, which logs all that it does. */
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

// Each cell uses what would differ if it were run again. The third gives that to calls that need approval.
const CELLS = [
  `import asyncio, os, time, uuid
from datetime import datetime
async def attempt(tool, key):
    try: return await tool.aio(key)
    except ToolError as error: return "unknown" if "unknown" in str(error) else error
def log(text):
    with open("log", "a") as file: file.write(text)
token = uuid.uuid4().hex
open("token", "w").write(token)
open("doomed", "w").close()
quotes = await asyncio.gather(*[attempt(quote, key) for key in ("a", "b", token, str(time.time()))])
log("a")
print(datetime.now(), token)`,
  'token = ""\nawait attempt(quote, "c")\nlog("b")\nos.remove("doomed")\nos._exit(1)',
  `keys = [token, uuid.uuid4().hex, datetime.now().isoformat()]
log("c")
*paid, again = await asyncio.gather(*[attempt(pay, key) for key in keys], attempt(quote, "d"))
last = await attempt(pay, str(time.perf_counter()))
log("d")`,
  'final_answer({"keys": keys, "quotes": quotes, "paid": [*paid, last], "files": {name: open(name).read() for name in os.listdir()}})',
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
  const input = { type: 'object', properties: { key: { type: 'string' } }, required: ['key'] };
  const logged = (name, needsApproval) =>
    tool({
      name,
      description: '',
      input,
      needsApproval,
      async execute({ key }, { callId }) {
        log(name, callId, key);
        await sleep(key.length % 4);
        tick();
        return `${name}:${key}`;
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
    while (result.status === 'paused') {
      // Two at a time, so that some resumes leave a call waiting.
      const ids = result.approvals.slice(0, 2).map(({ id }) => id);
      for (const id of ids) log('approve', id);
      const approvals = Object.fromEntries(ids.map((id) => [id, { approved: true }]));
      result = await drain(agent.resumeStream('run', { approvals }));
    }
    return result;
  } finally {
    await agent.close();
    await store.close();
  }
}
