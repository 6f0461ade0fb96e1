import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { python } from './support/agents.js';
import { AVAILABLE } from './support/backends.js';
import { startModelServer } from './support/model-server.js';
import { skipWithout, skipWithoutPypi } from './support/package-index.js';
import { BUILT_ENTRY, networkSettings, start } from './support/processes.js';
import { scratchFolder } from './support/scratch.js';

/** What a model would write for each example, and what the example then prints. */
const EXAMPLES: Record<string, { replies: string[]; prints: RegExp; needsPackages?: boolean }> = {
  'chart.js': {
    needsPackages: true,
    replies: [
      python(`import pandas as pd
df = pd.read_csv("sales.csv", encoding="cp1252", sep=";", skiprows=1, decimal=",")
df.plot.bar(x="Ort", y="Umsatz")
final_answer(df["Umsatz"].sum())`),
    ],
    prints: /^3440.75\nSaved figure-1.png\n$/,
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
    const { replies, prints, needsPackages } =
      EXAMPLES[name] ?? expect.unreachable(`add ${name} to EXAMPLES`);
    if (needsPackages) {
      skipWithout(context, 'the native backend', AVAILABLE.includes('native'));
      await skipWithoutPypi(context);
    }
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

test('importing the package loads no backend, provider or model runtime', async () => {
  const hooks = `import { writeSync } from 'node:fs';
    export const load = (url, context, next) => (writeSync(1, url + '\\n'), next(url, context));`;
  const script = `import { register } from 'node:module';
    register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hooks)}`)});
    new (await import(${JSON.stringify(BUILT_ENTRY)})).Agent();`;
  const { stdout } = await start(['--input-type=module', '--eval', script]).finished;
  expect(stdout).toContain('dist/index.js');
  expect(stdout).not.toMatch(
    /backend|pyodide|@ai-sdk|llama|runtime|jiti|commander|yaml|dotenv|libsql|archive|dockerode|quickjs|markdown-it|minisearch|temporalio/,
  );
});

test('the import check refuses an import that points up, sideways or out of the realm', async () => {
  const root = scratchFolder();
  const files = {
    'core/a.ts': "import type { A } from '../agent/a.js';",
    'models/b.ts': "await import('../code/b.js');",
    'sandbox/backends/wasm/realm/c.ts': "import 'node:fs';",
    'agent/fine.ts': "import '../core/a.js';",
  };
  for (const [name, source] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), source);
  }
  const { code, stderr } = await start(['scripts/check-imports.js', root]).finished;
  expect(code).toBe(1);
  expect(stderr.match(/\w+\.ts/g)?.sort()).toEqual(['a.ts', 'b.ts', 'c.ts']);
});
