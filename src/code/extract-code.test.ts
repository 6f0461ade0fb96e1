import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { actionOf, type CodeBlock, extractCode, proseOf } from './extract-code.js';

const caseSchema = z.object({
  id: z.string(),
  reply: z.string(),
  blocks: z.array(z.object({ language: z.string(), code: z.string() })),
});

const recorded = readFileSync(new URL('../../test/cases/replies.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => caseSchema.parse(JSON.parse(line)));

const python = (code: string): CodeBlock => ({ language: 'python', code });
const bash = (code: string): CodeBlock => ({ language: 'bash', code });
const javascript = (code: string): CodeBlock => ({ language: 'javascript', code });
const fenced = (code: string, tag = 'python') => `\`\`\`${tag}\n${code}\n\`\`\``;

const A = python('a()');
const B = python('b()');

function extracts(cases: Record<string, [reply: string, ...blocks: CodeBlock[]]>): void {
  test.each(Object.entries(cases))('%s', (_, [reply, ...blocks]) => {
    expect(extractCode(reply)).toEqual(blocks);
  });
}

test.each(recorded)('$id', ({ reply, blocks }) => {
  expect(extractCode(reply)).toEqual(blocks);
});

describe('openers', () => {
  extracts({
    'after a bullet': ['- ```python\n  if x:\n      a()\n  ```', python('if x:\n    a()')],
    'after a number': ['10. ```sh\n    ls\n    ```', bash('ls')],
    'in a quote': ['> ```python\n> if x:\n>\n>     a()\n> ```', python('if x:\n\n    a()')],
    'in a list in a quote': ['> 1. Run:\n>    ```sh\n>    ls > out\n>    ```', bash('ls > out')],
    'in a quote that ends first': ['> ```python\n> a()\n\nThat is all.', A],
    'indented, over code that is not': ['  ```py\nif x:\n    a()\n  ```', python('if x:\n    a()')],
    'glued to prose': ['Code:```python\na()\n```', A],
    'glued to prose, untagged': ['**Code:** ```\na()\n```', A],
    'glued to a line that mentions one': ['I forgot ``` before. ```python\na()\n```', A],
    'glued, for data': [`Given:\`\`\`json\n{}\n\`\`\`\nthen\n${fenced('a()')}`, A],
    'followed by code': ['```python import os\na()\n```', python('import os\na()')],
    'mentioned at the end of a line': [`I left out the \`\`\`\n${fenced('a()')}`, A],
    'mentioned with its tag': ['Put code in ```python fences, please.\nThanks.'],
    'of an empty block': [`${fenced('  ')}\n${fenced('a()')}`, A],
  });

  test.each([
    ['python', ['{python}', '{.python .x}', '{python, echo=F}', 'python:a.py', 'python3.12', 'PY']],
    ['bash', ['sh', 'shell', 'zsh', 'Bash', 'bash{1,3}']],
    ['javascript', ['node', 'mjs', 'JavaScript']],
    ['typescript', ['typescript', 'mts']],
    [undefined, ['json', 'pythonic', 'java', 'shader', 'constructor', 'c++']],
  ])('tags that mean %s', (language, tags) => {
    for (const tag of tags) {
      expect(extractCode(fenced('a()', tag))[0]?.language, tag).toBe(language);
    }
  });
});

describe('one-line blocks', () => {
  extracts({
    tagged: ['```python a()```\n```sh ls -l ```', A, bash('ls -l')],
    untagged: ['```import os```', python('import os')],
    'after prose': ['Run: ```python a()```', A],
    'with a fence in a string': ['```python a("```")```', python('a("```")')],
    'of data': ['```json {"a": 1}```'],
    'inline spans': [`\`\`\`x\`\`\` is a name, as is \`\`\`y\`\`\`\n${fenced('a()')}`, A],
    'struck-out text': ['~~~wrong~~~'],
  });
});

describe('closers', () => {
  extracts({
    'longer than the opener': ['```python\na()\n`````\nDone.', A],
    'shorter than the opener': ['````python\na()\n```\nDone.', A],
    'glued to code': [`\`\`\`python\na()\`\`\`\nthen\n${fenced('b()', '')}`, A, B],
    'glued to code and to prose': ['```python\na()``` Done.', A],
    'glued to a comment': ['```python\na()  # one```\nDone.', python('a()  # one')],
    'glued to JavaScript': ['```js\nf(`a`);```\nDone.', javascript('f(`a`);')],
    'glued to data': [`\`\`\`json\n{}\`\`\`\n${fenced('a()')}`, A],
    'glued to the next opener': ['```python\na()\n``````python\nb()\n```', A, B],
    'followed by prose': ['```python\na()\n``` That is all.', A],
    'missing before an opener': [`\`\`\`python\na()\n${fenced('ls', 'sh')}`, A, bash('ls')],
    'missing before an end marker': ['```python\na()\n<end_code>', A],
    'partial, glued': ['```python\na()``', A],
    'partial, of tildes': ['~~~python\na()\n~~', A],
    'missing after a template': ['```js\nx = `a\n`', javascript('x = `a\n`')],
    'of another kind': ['<code>\na()\n```\nDone.', A],
  });
});

describe('code that holds fences', () => {
  test.each([
    python("s = r'''\n```\nx\n```\n'''"),
    python('s = """\n```\n"""\na()'),
    python('s = f"""\n```python\n{x}```\n"""'),
    python('s = """\\"""\n```\n"""'),
    python('s = """```python\nx\n```"""'),
    python('s = """\n</think>\nObservation: 1\n<think>\n"""'),
    python('# ends with ```\n# and```\na()'),
    python('Observation: int = 1\na()'),
    python('def f():\n    """\n    >>> f()\n    1\n    """'),
    javascript('s = `\n\\`\\`\\`sh\nls\n\\`\\`\\`\n`;'),
    javascript('s = `\n```sh\nls\n```\n`;'),
    javascript('/*\n```\nx\n```\n*/\na();'),
    javascript('s.replace(/```|`/g, "");\nx = a / b; // it`s'),
    bash("cat <<'END' > a.md\nit's\n```sh\nls\n```\nEND\nls"),
    bash('cat <<-A <<"B"\n```\n\tA\n```\nB'),
    bash('echo "\n```\nx\n```\n"'),
    bash("echo $# $((a << b)) <<< x # it's"),
  ])('$code', (block) => {
    const reply = `${fenced(block.code, block.language)}\nIt's "done".\n${fenced('b()')}`;
    expect(extractCode(reply)).toEqual([block, B]);
  });

  extracts({
    'tildes as operators': ['~~~python\nx = ~~~y\n~~~x\n~~~', python('x = ~~~y\n~~~x')],
    'nested Markdown': [
      `${fenced(`${fenced('a()')}\n${fenced('a()')}`, 'md')}\n${fenced('b()')}`,
      B,
    ],
  });
});

describe('a string that is never terminated', () => {
  const broken = python('s = """oops');
  const whole = python('s = """\n```sh\nls\n```\n"""');

  extracts({
    'before prose': [`${fenced(broken.code)}\nDone.`, broken],
    'before a block': [`${fenced(broken.code)}\n${fenced('b()', '')}`, broken, B],
    'before a whole one': [`${fenced(broken.code)}\n${fenced(whole.code)}`, broken, whole],
    twice: [`${fenced(broken.code)}\n${fenced(broken.code)}`, broken, broken],
    'before an apostrophe': [`${fenced("echo it's", 'sh')}\nThat's all.`, bash("echo it's")],
    'in code tags': ['<code>\ns = """oops\n</code>\n<code>\nb()\n</code>', broken, B],
    'as a heredoc': [`${fenced('cat <<END', 'sh')}\n${fenced('b()')}`, bash('cat <<END'), B],
  });
});

describe('code tags', () => {
  extracts({
    'around a fence': [`<code>\n${fenced('ls', 'sh')}\n</code>`, bash('ls')],
    'glued around a fence': [`<code>${fenced('a()')}</code>`, A],
    'glued to their code': ['Code: <code>a()\nb()</code>', python('a()\nb()')],
    'after a sentence': ['Thought: easy. <code>a()</code>', A],
    'with a language': ['<pre><code class="language-js">\na()\n</code></pre>', javascript('a()')],
    'in a sentence': ['Call <code>a()</code> or <code>b()</code>\n<code>x</code> is a name.'],
    mentioned: ['I will use <code> tags next time.\nSorry.'],
    'unclosed before others': ['<code>\na()\n<code>\nb()\n</code>', A, B],
  });
});

describe('transcripts', () => {
  extracts({
    'with output': [fenced('>>> a()\nwait\n... more\n>>> b()\n2', 'pycon'), python('a()\nb()')],
    'with a blank continuation': [fenced('>>> if x:\n...   a()\n...\n1'), python('if x:\n  a()')],
    'of a shell': [fenced('$ ls \\\n  -l\na.txt\n$ pwd\n/', 'console'), bash('ls \\\n  -l\npwd')],
    'with nothing typed': [fenced('rm: no such file', 'console')],
  });
});

describe('reasoning', () => {
  extracts({
    'in thinking tags': [`<thinking>${fenced('a()')}</thinking>${fenced('b()')}`, B],
    'between blocks': [
      `${fenced('a()')}\n<think>\n${fenced('x')}\n</think>\n${fenced('b()')}`,
      A,
      B,
    ],
    'opened after prose': [`Well. <think>\n${fenced('a()')}\n</think>\n${fenced('b()')}`, B],
    'quoting its closer': [`<think>\n${fenced('s.split("</think>")')}\n${fenced('a()')}\n</think>`],
    'unopened, with an open fence': [`\`\`\`python\nx = [\n</think>\n${fenced('b()')}`, B],
    'unopened, with a result': [`${fenced('a()')}\nObservation: 1\nso.</think>${fenced('b()')}`, B],
    mentioned: [`Strip <think> tags:\n${fenced('a()')}\nNo \`</think>\` or </think> is left.`, A],
  });
});

describe('made-up results', () => {
  test.each([
    'Observation: 1',
    '**Observation:** 1',
    '**Observation**: 1',
    '### Observation\n1',
    'observation 2: 1',
    '<observation>1</observation>',
    `Output:\n\n${fenced('1', '')}`,
    `**Result:**\n${fenced('1', '')}`,
  ])('%j ends the action', (result) => {
    const reply = `Go.\n${fenced('a()')}\n\n${result}\n${fenced('b()')}`;
    expect(extractCode(reply)).toEqual([A]);
    expect(actionOf(reply)).toBe(`Go.\n${fenced('a()')}`);
  });

  test.each([
    'When you run this code, it will output:',
    `${'It takes one distance from the other. '.repeat(9)}The output will be:`,
    "Run it, and you'll see something like:",
    '**Running this prints the following:**',
    'So the result of the code is:',
  ])('after tagged code, a bare fence under %j is not run', (words) => {
    const foretold = `${words}\n\n${fenced('Total: 27', '')}`;
    expect(extractCode(`${fenced('a()')}\n${foretold}\n${fenced('b()')}`)).toEqual([A, B]);
    expect(extractCode(`${fenced('a()')}\n${words}\n${fenced('b()')}`)).toEqual([A, B]);
    expect(extractCode(`${fenced('a()', '')}\n${words}\n${fenced('b()', '')}`)).toEqual([A, B]);
  });

  test.each([
    'Now print the result:',
    'If the result is wrong, the fix is:',
    'That prints 1. Then:',
  ])('after tagged code, a bare fence under %j is run', (words) => {
    expect(extractCode(`${fenced('a()')}\n${words}\n${fenced('b()', '')}`)).toEqual([A, B]);
  });

  extracts({
    'in place of a closer': [`\`\`\`python\na()\nObservation: 1\n${fenced('b()')}`, A],
    'recalled before any code': [`Observation: it failed.\n${fenced('a()')}`, A],
    'only expected': [`${fenced('a()')}\nThis prints:\n${fenced('1', '')}\n${fenced('b()')}`, A, B],
    'yet to be computed': [`Let me compute the result:\n${fenced('a()', '')}`, A],
  });
});

describe('the text of a reply', () => {
  test('reasoning is removed and the rest is kept', () => {
    const action = `Look.\n\n${fenced('s = "<think>x</think>"')}\nDone.`;
    expect(proseOf(`<think>Hmm.</think>\n${action}\n`)).toBe(action);
    expect(actionOf(`Hmm.\n</think>\n${action}\n`)).toBe(action);
  });

  test.each(['', ' \n', '<think>Hmm.</think>\n', '<think>\nHmm'])('%j has none', (reply) => {
    expect([proseOf(reply), actionOf(reply)]).toEqual(['', '']);
  });
});

test('a reply that is not text is refused with advice', () => {
  expect(() => extractCode(JSON.parse('null'))).toThrow(/as a string/);
});
