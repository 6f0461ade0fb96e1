// One run debugs a parser for an awkward file and keeps it. A later run calls it in one step.
import { Agent, openRegistry } from 'codewright';

/**
 * A bank's export: Windows-1252, a preamble, a memo over two lines, and a minus after the sum.
 * @param {string} name
 * @param {string[]} rows
 */
function statement(name, rows) {
  const lines = ['Kontoauszug;DE02 1203', '', 'Tag;Text;Betrag', ...rows, 'Ende des Auszugs'];
  return { name, data: Buffer.from(`${lines.join('\r\n')}\r\n`, 'latin1') };
}

const march = statement('march.csv', [
  '01.03.24;Gehalt;2.500,00',
  '04.03.24;"Miete März;\r\nWohnung 4";900,00-',
  '09.03.24;Bäckerei;4,50-',
]);
const april = statement('april.csv', ['02.04.24;Gehalt;2.600,00', '05.04.24;Küche;1.250,25-']);

const agent = new Agent({
  registry: await openRegistry('.codewright/example-tools'),
  // A kept function's cases are this run's data, so it is saved only if someone approves.
  onApproval({ tool, input }) {
    console.log(`Approving ${tool} for ${Object(input).name}`);
    return { approved: true };
  },
});

for (const [file, task] of /** @type {const} */ ([
  [march, 'What is the net of this statement? Once your parser works, keep it as a tool.'],
  [april, 'What is the net of this statement?'],
])) {
  const { answer, steps, usage } = await agent.run(task, { files: [file] });
  console.log(`${file.name}: ${answer} (steps: ${steps}, tokens: ${usage.totalTokens})`);
}
await agent.close();
