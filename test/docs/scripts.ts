import { python } from '../support/agents.js';

/** What a section's snippets need, and what the page does not show of their output. */
export interface Script {
  /** The model's replies, in order. All must be asked for. */
  replies?: string[];
  /** Matches all that the section's snippets print. */
  prints?: RegExp;
  /** The same, for stderr. */
  logs?: RegExp;
  needs?: 'packages' | 'temporal' | 'curl';
}

/** The starts of the shell lines that no test can run, each with the reason. */
export const NOT_RUN: Record<string, string> = {
  'npm test': 'it is what runs this test',
  'npm ci': 'it would replace the packages that the tests are using',
  'npm pack': 'scripts/check-install.js runs it',
  'npm install ': 'it needs a registry; scripts/check-install.js installs the tarball and from git',
  'npx tsc ': "it compiles the reader's own file; scripts/check-install.js uses the same flags",
};

const answer = (expression: string, before = '') =>
  python(`${before}\nfinal_answer(${expression})`);

const PRIMES = 'primes = [n for n in range(2, 1000) if all(n % d for d in range(2, n))]';
const TOTAL = answer('sum(map(float, open("sales.csv").readlines()[1:]))');
const SENTENCE = answer('"Tides turn turbines."');

const FROM_ROMAN = `def from_roman(text: str) -> int:
    """Converts a Roman numeral to a whole number."""
    worth = dict(I=1, V=5, X=10, L=50, C=100, D=500, M=1000)
    values = [worth[letter] for letter in text]
    return sum(-a if a < b else a for a, b in zip(values, values[1:] + [0]))

assert from_roman("IX") == 9`;

/** By section. One that calls no model needs no entry. */
export const SCRIPTS: Record<string, Script> = {
  'README.md': {
    replies: [
      answer('sum(n * n for n in primes[:100])', PRIMES),
      answer(
        'sum((date(2027, 1, 1) + timedelta(n)).weekday() == 4 for n in range(365))',
        'from datetime import date, timedelta',
      ),
    ],
    prints: /^8384727\n53\n$/,
  },
  'README.md#in-your-own-project': {
    replies: [answer('stock("bolts") - stock("nuts")')],
    prints: /✓ model +ollama/,
  },
  'docs/agents.md#running-a-task': { replies: [TOTAL] },
  'docs/agents.md#teams': {
    replies: [
      python('hand_off_to_writer(researcher("Which is warmer?"))'),
      answer('"Rome"'),
      answer('"Rome is warmer than Oslo."'),
    ],
    prints: /^Rome is warmer than Oslo.\n$/,
  },
  'docs/cli.md#a-code-interpreter-for-mcp-hosts': { prints: /^run_code$/ },
  'docs/config.md': {
    replies: [
      python('hand_off_to_analyst("Find the median.")'),
      answer('statistics.median([3, 9, 4])', 'import statistics'),
    ],
  },
  'docs/evaluation.md#running-a-set': {
    replies: [answer('17 * 23'), answer('"tides"[::-1]')],
    prints: /^Accuracy 100.0%.*\n2 right, 0 wrong/,
  },
  'docs/data.md#a-table-and-a-chart': {
    needs: 'packages',
    replies: [
      answer(
        'os.listdir()',
        `import os, pandas as pd, matplotlib.pyplot as plt
pd.read_csv("sales.csv", sep=";", skiprows=1, decimal=",").plot.bar(x="month")
plt.show()`,
      ),
    ],
    prints: /figure-1\.png/,
  },
  'docs/durability.md#approvals': { replies: [answer('refund(7)')] },
  'docs/durability.md#rewinding-and-branching': {
    replies: [
      answer('prices', 'prices = [3, 4, 5]'),
      answer('prices', 'prices = [2 * price for price in prices]'),
      answer('sum(prices)'),
      answer('sum(prices)'),
    ],
  },
  'docs/kernels.md#in-an-ai-sdk-loop': { replies: ['February.'], prints: /^February.\n$/ },
  'docs/models.md#an-ai-sdk-model': { replies: [answer('2 ** 10')] },
  'docs/server.md#starting-it': { needs: 'curl', replies: [TOTAL], prints: /"answer":41.5/ },
  'docs/tools.md#defining-a-tool': { replies: [answer('search("ca")')] },
  'docs/tools.md#who-is-calling': { replies: [answer('my_orders()')] },
  'docs/tools.md#tools-from-an-mcp-server': {
    replies: [answer('list_directory(".")')],
    prints: /package\.json/,
  },
  'docs/toolsmith.md#making-a-tool': {
    replies: [python(FROM_ROMAN), answer('from_roman("MCMXC") + from_roman("XII")')],
  },
  'docs/toolsmith.md#from-the-command-line': { prints: /GBH\n$/ },
  'docs/tracing.md': { replies: [answer('2 ** 100')], logs: /name: 'cell python'/ },
  'docs/workflows.md#a-first-workflow': {
    replies: [SENTENCE, SENTENCE],
    prints: /Tides turn turbines/,
  },
  'docs/workflows.md#on-temporal': {
    needs: 'temporal',
    replies: [SENTENCE],
    prints: /Tides turn turbines/,
  },
  'docs/workflows.md#the-code-tool-workflow': {
    replies: [python(`def solve():\n    ${PRIMES}\n    return len(primes)`), 'There are 168.'],
  },
};
