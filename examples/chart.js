// An agent reads a CSV with pandas, and returns a chart. Pass a CSV of your own, or leave it out.
import { writeFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { Agent } from 'codewright';

// As a German Excel saves it: a title row, semicolons, decimal commas and Windows-1252.
const SAMPLE = Buffer.from(
  'Umsatz 2024\r\nOrt;Umsatz\r\nKöln;1200,50\r\nMünchen;1830,25\r\nUlm;410,00\r\n',
  'latin1',
);

const agent = new Agent({ sandbox: { packages: ['pandas', 'matplotlib'] } });
const result = await agent.run('Draw a bar chart of this table, and answer with its total.', {
  files: [process.argv[2] ?? { name: 'sales.csv', data: SAMPLE }],
});
await agent.close();

console.log(result.answer);
for (const { name, data } of result.files.filter(({ mediaType }) => mediaType === 'image/png')) {
  await writeFile(basename(name), data);
  console.log(`Saved ${basename(name)}`);
}
