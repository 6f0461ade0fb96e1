import MarkdownIt from 'markdown-it';
import { CodewrightError } from '../core/errors.js';
import { codeOfBlock } from './block-body.js';
import { announcedOutput } from './markers.js';
import { languageOfTag, tagOf } from './opener.js';
import { type Block, fileHeaderOf } from './run-block.js';

/** A block of a document, and the line of its opening fence. */
type PlacedBlock = Block & { line: number };

// Shown rather than run. Any other tag is taken for a language, and refused if no kernel has it.
const DATA_TAGS = new Set(
  `cfg conf css csv diff dockerfile dotenv env html http ini json json5 jsonc jsonl latex log
   markdown math md mermaid none out output patch plain plaintext properties pytb result stderr
   stdout svg text toml traceback tsv txt xml yaml yml`.split(/\s+/),
);

/**
 * The blocks to run or save in a document that a person wrote. Unlike a model's reply it is read
 * strictly, as CommonMark, so a block runs just when a preview shows it as one.
 */
export function blocksOfMarkdown(document: string): PlacedBlock[] {
  const tokens = new MarkdownIt({ html: true }).parse(document, {});
  const blocks: PlacedBlock[] = [];
  let label = '';

  for (const { type, info, content, map } of tokens) {
    if (type === 'inline') label = content.split('\n').at(-1) ?? '';
    if (type !== 'fence' || !map) continue;

    const [start, end] = map;
    const lines = content.split('\n');
    if (lines.at(-1) === '') lines.pop();
    if (end - start < lines.length + 2) {
      const message = `The block at line ${start + 1} is never closed. End it with a fence like its first.`;
      throw new CodewrightError('invalid-file', message);
    }

    const tag = tagOf(info.trim());
    const language = languageOfTag(tag);
    const code = language ? codeOfBlock(lines, { tag, language, indent: 0 }) : content;
    const isShown = DATA_TAGS.has(tag) || (tag === '' && announcedOutput(label));
    if (code && (!isShown || fileHeaderOf(code))) {
      blocks.push({ language: language ?? tag, code, line: start + 1 });
    }
    label = '';
  }
  return blocks;
}
