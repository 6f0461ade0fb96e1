/** `node bench/embedded-model.js [MODEL]` runs ten model-written tasks once each, and scores them. */
import { isDeepStrictEqual } from 'node:util';
import { Agent, tool } from 'codewright';
import { z } from 'zod';

const getPrice = tool({
  name: 'get_price',
  description: 'The price of one product.',
  input: z.object({ product: z.string() }),
  output: z.number(),
  execute: ({ product }) => ({ A1: 4, B2: 7 })[product] ?? 0,
});
const cities = {
  name: 'cities.csv',
  data: 'city,population\nNice,348000\nLyon,522000\nLille,236000\n',
};

/** @type {[task: string, expected: unknown, options?: import('codewright').RunOptions][]} */
const PLAIN = [
  ['How many integers from 1 to 1000 are divisible by 3 or by 7?', 428],
  [
    'A train travels 180 km in 2.5 hours. At the same speed, how many km does it travel in 4 hours?',
    288,
  ],
  ['What day of the week was 14 July 1789?', 'Tuesday'],
  [
    'Reverse the order of the words in "code is read more than written".',
    'written than more read is code',
  ],
  [
    'What is the SHA-256 hex digest of the text abc?',
    'ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad',
  ],
  ['In how many ways can 5 people be chosen from 12?', 792],
  ['Write 1994 in Roman numerals.', 'MCMXCIV'],
  ['Which city has the largest population in the file?', 'Lyon', { files: [cities] }],
  [
    'Give the smallest and the largest of 18, -4, 7 and 92.',
    { smallest: -4, largest: 92 },
    { output: z.object({ smallest: z.number(), largest: z.number() }) },
  ],
];
/** @type {typeof PLAIN} */
const WITH_TOOL = [['What do 3 of product A1 and 2 of product B2 cost together?', 26]];

let right = 0;
for (const { tools, tasks } of [
  { tools: [], tasks: PLAIN },
  { tools: [getPrice], tasks: WITH_TOOL },
]) {
  const agent = new Agent({
    model: process.argv[2] ?? 'local',
    sandbox: { backend: 'wasm' },
    tools,
  });
  for (const [task, expected, options] of tasks) {
    const { answer } = await agent.run(task, options);
    const isRight = isDeepStrictEqual(answer, expected);
    right += Number(isRight);
    console.log(isRight ? 'right' : 'wrong', task, '→', answer);
  }
  await agent.close();
}
console.log(`${right} of ${PLAIN.length + WITH_TOOL.length}`);
