/** A notebook's parameters, by papermill's two tags. Whatever is given stays data. */
import { CodewrightError } from '../../core/errors.js';
import { toIdentifier } from '../../tools/syntax.js';
import { type CodeCell, hasTag, type Notebook, withIds } from './format.js';

const INJECTED = 'injected-parameters';
const ASSIGNMENT = /^(\p{XID_Continue}+)[ \t]*(?::[^=\n]*)?=(?!=)[ \t]*(.*)/gmu;
const PYTHON_WORDS = new Map([
  ['true', 'True'],
  ['false', 'False'],
  ['null', 'None'],
]);

/** The notebook with a cell that sets each name to its literal, in the place of any earlier one. */
export function withParameters(notebook: Notebook, literals: Map<string, string>): Notebook {
  if (literals.size === 0) return notebook;
  const lines = [...literals].map(([name, literal]) => {
    if (toIdentifier(name) === name) return `${name} = ${literal}\n`;
    const message = `The parameter ${JSON.stringify(name)} is no Python name. Use one such as ${toIdentifier(name)}.`;
    throw new CodewrightError('invalid-option', message);
  });
  const injected: CodeCell = {
    cell_type: 'code',
    metadata: { tags: [INJECTED] },
    source: `# Parameters\n${lines.join('')}`,
    execution_count: null,
    outputs: [],
  };

  const cells = notebook.cells.filter((cell) => !hasTag(cell, INJECTED));
  const defaults = cells.findLastIndex((cell) => hasTag(cell, 'parameters'));
  const earlier = notebook.cells.findIndex((cell) => hasTag(cell, INJECTED));
  const place = defaults >= 0 ? defaults + 1 : Math.max(earlier, 0);
  return withIds({ ...notebook, cells: cells.toSpliced(place, 0, injected) });
}

/** The names that its `parameters` cells set, each with the start of its default's code. */
export function defaultsOf({ cells }: Notebook): Map<string, string> {
  const sources = cells.filter((cell) => hasTag(cell, 'parameters')).map(({ source }) => source);
  const found = [...sources.join('\n').matchAll(ASSIGNMENT)];
  return new Map(found.map(([, name = '', code = '']) => [name, code]));
}

/**
 * The Python literal for a value that was typed. The default says whether `007` or `1.10` is text
 * or a number. Where it does not, they stay text, as a number would lose their zeros.
 */
export function literalOfTyped(text: string, defaultCode = ''): string {
  const quoted = JSON.stringify(text);
  if (/^[rfu]?["']/i.test(defaultCode)) return quoted;
  if (/^-?\d+(\.\d+)?$|^-?\.\d+$/.test(text)) {
    if (/^-?\.?\d/.test(defaultCode)) return text.replace(/^(-?)0+(?=\d)/, '$1');
    if (/\.\d+0$/.test(text)) return quoted;
  }
  if ([...PYTHON_WORDS.values()].includes(text)) return text;
  try {
    JSON.parse(text);
  } catch {
    return quoted;
  }
  return literalOfJson(text.trim());
}

/** Word by word, so that `2.0` stays a float and a long integer keeps its digits. */
export function literalOfJson(json: string): string {
  return json.replace(
    /"[^"\\]*(?:\\.[^"\\]*)*"|true|false|null/g,
    (word) => PYTHON_WORDS.get(word) ?? JSON.stringify(JSON.parse(word)),
  );
}
