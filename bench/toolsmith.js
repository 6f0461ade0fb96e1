import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createSandbox, openRegistry, Toolsmith } from 'codewright';
import { compare, race, runChecked } from './measure.js';

const ROMAN = `import re

VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}

def from_roman(text: str) -> int:
    """Converts a Roman numeral to a whole number."""
    if not re.fullmatch("[IVXLCDM]+", text):
        raise ValueError(f"{text!r} is no Roman numeral")
    total = 0
    for index, letter in enumerate(text):
        value = VALUES[letter]
        is_less = index + 1 < len(text) and value < VALUES[text[index + 1]]
        total += -value if is_less else value
    return total
`;
const VERBS =
  'parse format count sort merge split check round scale rank clean match price sum list find join trim map plot'.split(
    ' ',
  );
const NOUNS = Array.from(
  { length: 50 },
  (_, index) => `thing${String.fromCharCode(97 + (index % 26), 97 + (index % 25))}x`,
);

/** @returns {Promise<import('./measure.js').Row[]>} */
export async function benchToolsmith() {
  const folder = mkdtempSync(join(tmpdir(), 'codewright-bench-'));
  try {
    return [
      await validation(folder, 'auto'),
      await validation(folder, 'wasm'),
      ...(await scaling(folder)),
    ];
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** @param {string} folder @param {'auto' | 'wasm'} backend */
async function validation(folder, backend) {
  const sandbox = await createSandbox({ backend });
  const smith = new Toolsmith({ sandbox, registry: await openRegistry(folder) });
  const kernel = await sandbox.open();
  const jobs = {
    async validate() {
      if ((await smith.validate(ROMAN)).length > 0) throw new Error('it found something');
    },
    cell: () => kernel.reset().then(() => runChecked(kernel)),
  };
  const times = await race(20, jobs, 10);
  await sandbox.close();
  const work = `Validating a 14-line tool on \`${sandbox.backend}\``;
  return compare(work, times.validate, ['`reset` and a cell', times.cell], { atMost: 3 });
}

/** @param {string} folder */
async function scaling(folder) {
  const registry = await openRegistry(join(folder, 'many'));
  const smith = new Toolsmith({ registry });
  // Each verb is in a twentieth of the tools, so a larger registry has more matches to rank.
  const names = NOUNS.flatMap((noun) => VERBS.map((verb) => `${verb}_${noun}`));
  for (const [index, name] of names.entries()) {
    if (index === 100) cpSync(join(folder, 'many'), join(folder, 'few'), { recursive: true });
    const code = `def ${name}(a: int) -> int:\n    """Will ${name.replace('_', ' a ')}."""\n    return a\n`;
    const { status } = await smith.submit({ code, tests: [{ input: { a: 1 }, expected: 1 }] });
    if (status !== 'registered') throw new Error(`${name} was not registered`);
  }
  await smith.close();
  await sleep(100);

  const few = await openRegistry(join(folder, 'few'));
  const [wanted = ''] = names;
  /** @param {import('codewright').Registry} within */
  const search = (within) => async () => {
    const [best] = await within.search(wanted.replace('_', ' a '));
    if (best?.name !== wanted) throw new Error(`it found ${best?.name}`);
  };
  const cold = await race(5, {
    ours: async () => search(await openRegistry(join(folder, 'many')))(),
    few: async () => search(await openRegistry(join(folder, 'few')))(),
  });
  const jobs = {
    searchMany: search(registry),
    searchFew: search(few),
    loadMany: () => registry.load(wanted),
    loadFew: () => few.load(wanted),
  };
  const times = await race(50, jobs, 10);
  return [
    compare('Searching 1,000 tools', times.searchMany, ['100', times.searchFew], { atMost: 1.5 }),
    compare('Loading one of 1,000 tools', times.loadMany, ['of 100', times.loadFew], {
      atMost: 1.5,
    }),
    compare('The first search of 1,000, which builds the index', cold.ours, ['of 100', cold.few]),
  ];
}
