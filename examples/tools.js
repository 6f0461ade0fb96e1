// An agent whose Python calls a function of yours.
import { Agent, tool } from 'codewright';
import { z } from 'zod';

const TEMPERATURES = { Oslo: 4, Rome: 19 };

const getWeather = tool({
  name: 'get_weather',
  description: 'The weather in a city now.',
  input: z.object({ city: z.enum(['Oslo', 'Rome']) }),
  output: z.object({ celsius: z.number() }),
  execute: ({ city }) => ({ celsius: TEMPERATURES[city] }),
});

const agent = new Agent({ tools: [getWeather] });
const result = await agent.run('Which is warmer now, Oslo or Rome?');
console.log(result.status === 'answered' ? result.answer : `No answer: ${result.status}`);
await agent.close();
