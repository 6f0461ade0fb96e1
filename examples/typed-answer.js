// A file goes in, the steps stream, and the answer comes out in a checked shape.
import { Agent } from 'codewright';
import { z } from 'zod';

const agent = new Agent();
const events = agent.stream('Give the total of the amount column, and the best-selling item.', {
  files: [{ name: 'sales.csv', data: 'item,amount\npen,1.5\nlamp,40\nbook,20\n' }],
  output: z.object({ total: z.number(), best: z.string() }),
});

for await (const event of events) {
  if (event.type === 'cell-start') console.log(event.code);
  if (event.type === 'output') process.stdout.write(event.text);
  if (event.type === 'run-end' && event.result.status === 'answered') {
    const { total, best } = event.result.answer;
    console.log(`Total ${total}, led by ${best}`);
  }
}
await agent.close();
