/** Changes as a patch in git's format. */
import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import { deflateSync } from 'node:zlib';
import { structuredPatch } from 'diff';
import { GONE, Mode, type Version } from './version.js';

// Past this a file is shown as rewritten, as the time grows with the square of the lines changed.
const MAX_EDITED_LINES = 2000;
const BASE_85 =
  '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~';
const BYTES_TO_A_LINE = 52;

/** One name's part of a patch. `hashName` is the repository's, which git checks a binary file by. */
export function diffOf(name: string, before: Version, after: Version, hashName: string): string {
  const isAdded = before.mode === Mode.gone;
  const isRemoved = after.mode === Mode.gone;
  if (!isAdded && !isRemoved && (before.mode === Mode.link) !== (after.mode === Mode.link)) {
    return diffOf(name, before, GONE, hashName) + diffOf(name, GONE, after, hashName);
  }

  const [oldName, newName] = [quoted(`a/${name}`), quoted(`b/${name}`)];
  const [oldMode, newMode] = [before.mode.toString(8), after.mode.toString(8)];
  const lines = [`diff --git ${oldName} ${newName}`];
  if (isAdded) lines.push(`new file mode ${newMode}`);
  else if (isRemoved) lines.push(`deleted file mode ${oldMode}`);
  else if (oldMode !== newMode) lines.push(`old mode ${oldMode}`, `new mode ${newMode}`);

  if (isAdded || isRemoved || !before.data.equals(after.data)) {
    const ids = [before, after].map((version) => blobIdOf(version, hashName)).join('..');
    lines.push(`index ${ids}${oldMode === newMode ? ` ${newMode}` : ''}`);
  }
  if (before.data.equals(after.data)) return `${lines.join('\n')}\n`;

  if (isText(before) && isText(after)) {
    lines.push(
      `--- ${isAdded ? '/dev/null' : oldName}`,
      `+++ ${isRemoved ? '/dev/null' : newName}`,
    );
    lines.push(hunksOf(before.data.toString(), after.data.toString()));
  } else {
    lines.push('GIT binary patch', literalOf(after.data), literalOf(before.data));
    if (!before.data.includes(0) && !after.data.includes(0))
      lines.push(...remarksOn(before, after));
  }
  return `${lines.join('\n')}\n`;
}

function isText({ data }: Version): boolean {
  return !data.includes(0) && isUtf8(data);
}

/** Text in another encoding can be source code, which a reviewer must see. Git skips these lines. */
function remarksOn(before: Version, after: Version): string[] {
  const hunks = hunksOf(before.data.toString('latin1'), after.data.toString('latin1'));
  return ['It is not UTF-8. Read as Latin-1:', ...hunks.split('\n')].map((line) => `# ${line}`);
}

function blobIdOf({ mode, data }: Version, hashName: string): string {
  const id = createHash(hashName).update(`blob ${data.length}\0`).update(data).digest('hex');
  return mode === Mode.gone ? '0'.repeat(id.length) : id;
}

/** As C has it, so that no name can pass for another, or for a line of the patch. */
function quoted(name: string): string {
  const octal = (byte: number) => `\\${byte.toString(8).padStart(3, '0')}`;
  const escaped = name
    .replace(/["\\]/g, '\\$&')
    .replace(/\p{C}/gu, (character) => [...Buffer.from(character)].map(octal).join(''));
  return escaped === name && !name.includes(' ') ? name : `"${escaped}"`;
}

function hunksOf(before: string, after: string): string {
  const options = { context: 3, maxEditLength: MAX_EDITED_LINES };
  const found = before && after && structuredPatch('', '', before, after, '', '', options);
  const range = (start: number, count: number) => `${count === 0 ? start - 1 : start},${count}`;
  return (found ? found.hunks : [rewriting(before, after)])
    .flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
      `@@ -${range(oldStart, oldLines)} +${range(newStart, newLines)} @@`,
      ...lines,
    ])
    .join('\n');
}

function rewriting(before: string, after: string) {
  const [removed, added] = [markedLines('-', before), markedLines('+', after)];
  const lines = [...removed.lines, ...added.lines];
  return { oldStart: 1, oldLines: removed.count, newStart: 1, newLines: added.count, lines };
}

function markedLines(mark: string, text: string): { count: number; lines: string[] } {
  const lines = text.split('\n').map((line) => mark + line);
  if (lines.at(-1) !== mark) {
    return { count: lines.length, lines: [...lines, '\\ No newline at end of file'] };
  }
  return { count: lines.length - 1, lines: lines.slice(0, -1) };
}

/** Deflated, and then in git's base 85, each line behind a letter that gives its length. */
function literalOf(data: Buffer): string {
  const packed = deflateSync(data, { level: 1 });
  const padded = Buffer.concat([packed, Buffer.alloc(3)]);
  const text = Buffer.alloc(Math.ceil(packed.length / BYTES_TO_A_LINE) * 67);
  let end = 0;
  for (let start = 0; start < packed.length; start += BYTES_TO_A_LINE) {
    const size = Math.min(BYTES_TO_A_LINE, packed.length - start);
    text[end++] = BASE_85.charCodeAt(9 + size);
    for (let at = start; at < start + size; at += 4, end += 5) {
      for (let digit = 4, rest = padded.readUInt32BE(at); digit >= 0; digit -= 1) {
        text[end + digit] = BASE_85.charCodeAt(rest % 85);
        rest = Math.floor(rest / 85);
      }
    }
    end += text.write('\n', end);
  }
  return `literal ${data.length}\n${text.toString('latin1', 0, end)}`;
}
