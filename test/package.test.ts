import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { python } from './support/agents.js';
import { AVAILABLE } from './support/backends.js';
import { modulesLoadedBy } from './support/loaded-modules.js';
import { startModelServer } from './support/model-server.js';
import { skipWithout, skipWithoutPypi } from './support/package-index.js';
import { BUILT_COMMAND, BUILT_ENTRY, networkSettings, start } from './support/processes.js';
import { scratchFolder } from './support/scratch.js';

/** What a model would write for an example, and what the example then prints. */
interface Example {
  replies: string[];
  prints: RegExp;
  needsNative?: boolean;
  needsPypi?: boolean;
}

const parser = (amount: string) => `import csv
def read_statement(path: str) -> list[dict]:
    """Reads a German bank statement (Kontoauszug) as rows of day, text and amount."""
    with open(path, encoding="cp1252", newline="") as file:
        entries = [row for row in csv.reader(file, delimiter=";") if len(row) == 3][1:]
    return [{"day": day, "text": text, "amount": ${amount}} for day, text, amount in entries]
rows = read_statement("march.csv")
print(rows)`;

const EXAMPLES: Record<string, Example> = {
  'chart.js': {
    needsNative: true,
    needsPypi: true,
    replies: [
      python(`import pandas as pd
df = pd.read_csv("sales.csv", encoding="cp1252", sep=";", skiprows=1, decimal=",")
df.plot.bar(x="Ort", y="Umsatz")
final_answer(df["Umsatz"].sum())`),
    ],
    prints: /^3440.75\nSaved figure-1.png\n$/,
  },
  'custom-backend.js': { needsNative: true, replies: [], prints: /^jail 42\n/ },
  'custom-store.js': {
    replies: [python('word = "was"'), python('final_answer(word + " " + refund())')],
    prints: /^paused\nwas refunded\n$/,
  },
  'keep-a-parser.js': {
    replies: [
      'print(open("march.csv").read())',
      'print(open("march.csv", "rb").read())',
      parser('float(amount.replace(".", "").replace(",", "."))'),
      parser(
        'float(amount.rstrip("-").replace(".", "").replace(",", ".")) * (-1 if amount.endswith("-") else 1)',
      ),
      'create_tool(read_statement)\nfinal_answer(sum(row["amount"] for row in rows))',
      'final_answer(sum(row["amount"] for row in read_statement("april.csv")))',
    ].map(python),
    prints:
      /^Approving register_tool for read_statement\nmarch.csv: 1595.5 \(steps: 5, .*\napril.csv: 1349.75 \(steps: 1, /,
  },
  'sandbox.js': { replies: [], prints: /^\[1, 4, 9\]\ntimeout restored\n14\n$/ },
  'tools.js': {
    replies: [
      python('final_answer(max(["Oslo", "Rome"], key=lambda city: get_weather(city)["celsius"]))'),
    ],
    prints: /^Rome\n$/,
  },
  'typed-answer.js': {
    replies: [
      python(`import csv
rows = list(csv.DictReader(open("sales.csv")))
print(len(rows), "rows")
final_answer({"total": sum(float(row["amount"]) for row in rows), "best": max(rows, key=lambda row: float(row["amount"]))["item"]})`),
    ],
    prints: /3 rows\nTotal 61.5, led by lamp\n$/,
  },
};

// Each folder there has a test of its own.
test.for(readdirSync('examples').filter((name) => name.endsWith('.js')))(
  'examples/%s runs',
  { timeout: 600_000 },
  async (name, context) => {
    const { replies, prints, needsNative, needsPypi } =
      EXAMPLES[name] ?? expect.unreachable(`add ${name} to EXAMPLES`);
    if (needsNative) skipWithout(context, 'the native backend', AVAILABLE.includes('native'));
    if (needsPypi) await skipWithoutPypi(context);
    const server = await startModelServer(replies);
    const env = {
      ...networkSettings(),
      CODEWRIGHT_MODEL: 'openai/stand-in',
      OPENAI_BASE_URL: server.model.baseUrl,
    };
    const result = await start([resolve('examples', name)], { env, cwd: scratchFolder() }).finished;
    await server.close();
    expect(result, result.stderr).toMatchObject({ code: 0, stdout: expect.stringMatching(prints) });
  },
);

const BACKENDS = ['wasm', 'native', 'docker', 'local', 'quickjs', 'cpython', 'packages'];
const HEAVY = [
  ...BACKENDS.map((name) => `src/backends/${name}`),
  ...[
    'src/models/embedded/runtime',
    'src/models/embedded/obtain',
    'src/runs/stores/sqlite/database',
  ],
  ...['@ai-sdk', 'node-llama-cpp', 'jiti', 'node_modules/yaml', 'dotenv', '@photostructure'],
  ...['pyodide', 'quickjs-wasi', 'dockerode', 'markdown-it', 'minisearch'],
  ...['@temporalio', '@modelcontextprotocol'],
];
const MAKING_AN_AGENT = `new (await import(${JSON.stringify(BUILT_ENTRY)})).Agent();`;

test.for([
  ['making an agent', ['--input-type=module', '--eval', MAKING_AN_AGENT], [...HEAVY, 'commander']],
  ['--help', [BUILT_COMMAND, '--help'], HEAVY],
] as const)('%s loads no backend, provider, model runtime or SDK', async ([, args, unwanted]) => {
  const loaded = await modulesLoadedBy([...args]);
  expect(loaded).toContain('src/core/errors.ts');
  expect(unwanted.filter((name) => loaded.includes(name))).toEqual([]);
});

test('the import check refuses an import that points up, sideways or out of the realm', async () => {
  const root = scratchFolder();
  const files = {
    'core/a.ts': "import type { A } from '../agent/a.js';",
    'models/b.ts': "await import('../code/b.js');",
    'backends/wasm/realm/c.ts': "import 'node:fs';",
    'tools/d.ts': "export * as up from '../agent/d.js';",
    'agent/fine.ts': "import '../core/a.js';",
  };
  for (const [name, source] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), source);
  }
  const { code, stderr } = await start(['scripts/check-imports.js', root]).finished;
  expect(code).toBe(1);
  expect(stderr.match(/\w+\.ts/g)?.sort()).toEqual(['a.ts', 'b.ts', 'c.ts', 'd.ts']);
});
