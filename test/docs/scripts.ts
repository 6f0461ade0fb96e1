import { python } from '../support/agents.js';

/** What a section's snippets need, and what the page does not show of their output. */
export interface Script {
  /** The model's replies, in order. All must be asked for. */
  replies?: string[];
  /** Matches all that the section's snippets print. */
  prints?: RegExp;
  /** The same, for stderr. */
  logs?: RegExp;
  /** Leaves CODEWRIGHT_MODEL unset, for a page whose snippets then script their own replies. */
  bringsItsModel?: true;
  needs?: 'native' | 'packages' | 'temporal' | 'postgres' | 'curl';
}

/** The starts of the shell lines that no test can run, each with the reason. */
export const NOT_RUN: Record<string, string> = {
  'npm test': 'it is what runs this test',
  'CODEWRIGHT_TEST_ALL=1 npm test': 'it is what runs this test',
  'npm ci': 'it would replace the packages that the tests are using',
  'npm pack': 'scripts/check-install.js runs it',
  'npm install ': 'it needs a registry; scripts/check-install.js installs the tarball and from git',
  "codewright run 'How many Fridays are there in 2027?' --model local":
    'it downloads gigabytes; the tests of the embedded model run a smaller one',
  'codewright doctor --image ':
    "it pulls from Docker Hub; the backend's tests make their own image",
  "codewright run 'Which version of Python is this?' --image ": 'it pulls from Docker Hub too',
  'docker build ': 'it pulls from Docker Hub; scripts/check-container.js makes its own image',
  'docker run --read-only ': 'it needs that image',
  'npx tsc ': "it compiles the reader's own file; scripts/check-install.js uses the same flags",
};

const answer = (expression: string, before = '') =>
  python(`${before}\nfinal_answer(${expression})`);

const PRIMES = 'primes = [n for n in range(2, 1000) if all(n % d for d in range(2, n))]';
const TOTAL = answer('sum(map(float, open("sales.csv").readlines()[1:]))');
const SENTENCE = answer('"Tides turn turbines."');

const POWER = answer('2 ** 10');
const TAX = answer('"Done."', 'open("tax.py", "w").write("RATE = 0.25\\n")');
const PRICES = answer('prices', 'prices = [3, 4, 5]');
const MEDIAN = answer('statistics.median([3, 9, 4])', 'import statistics');
const CHART = answer(
  'os.listdir()',
  `import os, pandas as pd, matplotlib.pyplot as plt
pd.read_csv("sales.csv", sep=";", skiprows=1, decimal=",").plot.bar(x="month")
plt.show()`,
);

const READ_SUM = `def read_sum(text: str) -> float:
    """Reads a sum as Germans write it."""
    return float(text.replace(".", "").replace(",", "."))

print(read_sum("1.250,75"))
create_tool(read_sum)`;

const SKIPS_BLANKS = `def total(path: str) -> float:
    """Adds up a file of numbers, and writes the sum to total.txt."""
    found = sum(map(float, open(path).read().split()))
    open("total.txt", "w").write(f"{found}\\n")
    return found`;

const FROM_ROMAN = `def from_roman(text: str) -> int:
    """Converts a Roman numeral to a whole number."""
    worth = dict(I=1, V=5, X=10, L=50, C=100, D=500, M=1000)
    values = [worth[letter] for letter in text]
    return sum(-a if a < b else a for a, b in zip(values, values[1:] + [0]))

assert from_roman("IX") == 9`;

/** By section. One that calls no model needs no entry. */
export const SCRIPTS: Record<string, Script> = {
  'docs/guides/work-on-a-project.md#from-the-command': { replies: [TAX], prints: /RATE = 0\.25/ },
  'docs/guides/work-on-a-project.md#from-a-program': { replies: [TAX] },
  'README.md#install-and-run': {
    replies: [
      answer('(date(2027, 11, 9) - date(2025, 3, 14)).days', 'from datetime import date'),
      answer('stock("bolts") - stock("nuts")'),
    ],
    prints: /^970\n.*✓ model +ollama.*\n65\n$/s,
  },
  'docs/tutorial.md': {
    bringsItsModel: true,
    prints:
      /answered +Send reminders.*\n.*answered +Which of those.*\n.*answered +Which invoices.*\n$/,
  },
  'docs/guides/install-python-packages.md#let-the-code-install-what-it-needs': {
    needs: 'packages',
  },
  'docs/guides/add-a-backend.md': { needs: 'native' },
  'docs/guides/analyse-data.md': {
    needs: 'packages',
    replies: [CHART, CHART],
    logs: /charts\/figure-1\.png/,
  },
  'docs/guides/analyse-data.md#read-large-data-in-place': {
    replies: [answer('open("/data/monday.txt").read()')],
  },
  'docs/guides/ask-a-model-from-code.md': {
    replies: [
      answer(
        'labels.count("unhappy")',
        `import asyncio
schema = {"enum": ["happy", "unhappy"]}
labels = await asyncio.gather(*(ask_model.aio(line, schema) for line in open("reviews.txt")))`,
      ),
      '"happy"',
      '"unhappy"',
    ],
  },
  'docs/guides/ask-for-approval.md': {
    replies: [python('refund(7, 80)'), answer('"Please ask the shop for this refund."')],
  },
  'docs/guides/ask-for-approval.md#decide-later-or-in-another-process': {
    replies: [answer('refund(7)')],
  },
  'docs/guides/build-a-team.md': {
    replies: [
      python('hand_off_to_writer(researcher("Which is warmer?"))'),
      answer('"Rome"'),
      answer('"Rome is warmer than Oslo."'),
    ],
  },
  'docs/guides/build-a-workflow.md': {
    replies: [SENTENCE, SENTENCE],
    prints: /Tides turn turbines/,
  },
  'docs/guides/build-a-workflow.md#ask-agents': {
    replies: [answer('"The tides of the sea can turn turbines."'), SENTENCE],
  },
  'docs/guides/build-a-workflow.md#run-it-from-the-command-line': { prints: /--topic.*flowchart/s },
  'docs/guides/build-a-workflow.md#use-the-built-in-code-tool-workflow': {
    replies: [python(`def solve():\n    ${PRIMES}\n    return len(primes)`), 'There are 168.'],
  },
  'docs/guides/choose-a-model.md': { replies: [POWER] },
  'docs/guides/choose-a-model.md#choose-it-outside-the-code': {
    replies: [POWER],
    prints: /^1024\n$/,
  },
  'docs/guides/choose-a-model.md#pass-settings-to-the-provider': { replies: [POWER] },
  'docs/guides/choose-a-model.md#use-an-openai-compatible-server': { replies: [POWER] },
  'docs/guides/choose-a-model.md#use-an-ai-sdk-provider': { replies: [POWER] },
  'docs/guides/configure-with-yaml.md': {
    replies: [python('hand_off_to_analyst("Find the median.")'), MEDIAN],
  },
  'docs/guides/evaluate-an-agent.md': {
    replies: [answer('17 * 23'), answer('"tides"[::-1]')],
    prints: /^Accuracy 100.0%.*\n2 right, 0 wrong/,
  },
  'docs/guides/give-another-app-an-interpreter.md#in-an-ai-sdk-loop': {
    replies: ['February.'],
    prints: /^February.\n$/,
  },
  'docs/guides/give-another-app-an-interpreter.md#serve-many-users': {
    replies: ['A lot.'],
    prints: /"text-delta".*\[DONE\]/s,
  },
  'docs/guides/give-another-app-an-interpreter.md#in-an-mcp-host': { prints: /^run_code$/ },
  'docs/guides/hold-a-conversation.md': { replies: [PRICES, answer('sum(prices)')] },
  'docs/guides/hold-a-conversation.md#rewind-or-branch': {
    replies: [
      PRICES,
      answer('prices', 'prices = [2 * price for price in prices]'),
      answer('sum(prices)'),
      answer('sum(prices)'),
    ],
  },
  'docs/guides/install-python-packages.md': { needs: 'packages' },
  'docs/guides/let-agents-write-tools.md': {
    replies: [python(FROM_ROMAN), answer('from_roman("MCMXC") + from_roman("XII")')],
  },
  'docs/guides/let-agents-write-tools.md#add-a-function-of-your-own': { prints: /GBH\n$/ },
  'docs/guides/let-agents-write-tools.md#keep-a-function-that-worked': {
    replies: [python(READ_SUM), answer('"Kept."')],
    prints: /^read_sum\(text: str\) -> float\n$/,
  },
  'docs/guides/let-agents-write-tools.md#test-a-tool-on-files-and-tables': { prints: /\n42\n$/ },
  'docs/guides/let-agents-write-tools.md#improve-a-tool-from-its-record': {
    replies: [python(SKIPS_BLANKS)],
  },
  'docs/guides/let-agents-write-tools.md#share-tools': { prints: /^(Registered total .*\n){2}$/ },
  'docs/guides/manage-the-store.md': { replies: [POWER] },
  'docs/guides/run-a-task.md': { replies: [TOTAL] },
  'docs/guides/run-a-task.md#get-a-typed-answer': {
    replies: [answer('{"largest": primes[24], "count": primes.index(97)}', PRIMES)],
  },
  'docs/guides/run-a-task.md#shape-the-prompt': { replies: [answer('42')] },
  'docs/guides/run-a-task.md#show-progress': {
    replies: [python('print(6 * 7)'), python('final_answer(42)')],
  },
  'docs/guides/run-a-task.md#limit-what-a-run-may-spend': {
    replies: [python('n = 1'), python('n += 2')],
  },
  'docs/guides/run-typescript.md': {
    replies: ["```ts\nfinal_answer(await stock({ part: 'bolts' }));\n```"],
  },
  'docs/guides/add-a-chat-to-an-app.md#stream-a-run-yourself': {
    replies: [POWER],
    prints: /"delta":"1024"/,
  },
  'docs/guides/serve-an-agent.md': { needs: 'curl', replies: [TOTAL], prints: /"answer":41.5/ },
  'docs/guides/serve-many-users.md': { replies: [POWER] },
  'docs/guides/run-in-production.md': {
    needs: 'postgres',
    replies: [PRICES, answer('sum(prices)')],
  },
  'docs/guides/run-in-production.md#move-from-sqlite': {
    needs: 'postgres',
    replies: [POWER],
    prints: /answered +What is 2/,
  },
  'docs/guides/set-up-the-sandbox.md': { replies: [MEDIAN] },
  'docs/guides/temporal.md': { needs: 'temporal', prints: /385/ },
  'docs/guides/temporal.md#keep-large-values-in-a-store': { needs: 'temporal' },
  'docs/guides/test-an-agent.md': { prints: /pass 1\n/ },
  'docs/guides/trace-runs.md': { replies: [answer('2 ** 100')], logs: /name: 'cell python'/ },
  'docs/guides/use-mcp-servers.md': {
    replies: [answer('list_directory(".")')],
    prints: /package\.json/,
  },
  'docs/guides/use-skills.md': {
    replies: [python('print(open("/skills/late-fees/SKILL.md").read())'), answer('32')],
    prints: /^32\n$/,
  },
  'docs/guides/use-the-command.md': { replies: [TOTAL] },
  'docs/guides/use-the-command.md#chat': {
    replies: [PRICES, answer('sum(prices)')],
    prints: /12\n$/,
  },
  'docs/guides/use-the-command.md#add-your-tools': { replies: [answer('stock()')] },
  'docs/guides/use-the-command.md#approve-tool-calls': { replies: [answer('refund(7)')] },
  'docs/guides/use-the-command.md#look-at-past-runs': { replies: [POWER], prints: /2 \*\* 10/ },
  'docs/guides/write-tools.md': { replies: [answer('search("ca")')] },
  'docs/guides/write-tools.md#return-a-file': {
    replies: [answer('len(open(export_orders()).readlines()) - 1')],
  },
  'docs/guides/write-tools.md#report-a-failure': {
    replies: [answer('price("17")'), answer('price("P-17")')],
  },
  'docs/guides/write-tools.md#tell-a-tool-who-is-calling': { replies: [answer('my_orders()')] },
  'docs/guides/write-tools.md#use-ai-sdk-tools': {
    replies: [answer('weather("Rome") - weather("Oslo")')],
  },
  'docs/guides/write-tools.md#use-the-approval-rules-of-ai-sdk-7': {
    replies: [answer('refund(250)')],
  },
};
