import { Download } from 'lucide-preact';
import { useMemo } from 'preact/hooks';
import { clip, printable } from '../../core/text.js';
import { formatValue } from '../format.js';
import { Block, Button } from '../parts.js';
import { save } from './files.js';
import { Markdown } from './markdown.js';
import { cellOf, fieldsIn, rowsOfRecords } from './rows.js';
import { Table } from './table.js';

const MAX_SHOWN_CHARS = 20_000;
const MAX_LISTED = 15;
const MAX_FIELDS = 50;
const MAX_DEPTH = 3;

/** An answer or a result, in the value encoding, in whichever form reads best. */
export function Value({ value, depth = 0 }: { value: unknown; depth?: number }) {
  return useMemo(() => {
    if (typeof value === 'string' && value.trim()) {
      return depth === 0 || isProse(value) ? <Markdown text={value} /> : <p>{printable(value)}</p>;
    }

    const table = rowsOfRecords(value);
    if (table) return <Table table={table} />;
    if (Array.isArray(value) && value.length > MAX_LISTED) {
      return <Table table={{ columns: ['value'], rows: value.map((item) => [cellOf(item)]) }} />;
    }

    if (Array.isArray(value) && value.some(isProse) && depth < MAX_DEPTH) {
      const items = value.map((item, key) => (
        <li key={key}>
          <Value value={item} depth={depth + 1} />
        </li>
      ));
      return <ol class="items">{items}</ol>;
    }

    const fields = Object.entries(fieldsIn(value) ?? {});
    if (fields.length > MAX_FIELDS) {
      const rows = fields.map(([key, field]) => [key, cellOf(field)]);
      return <Table table={{ columns: ['key', 'value'], rows }} />;
    }
    if (fields.length === 0 || depth >= MAX_DEPTH) return <Literal value={value} />;
    return (
      <dl class="fields">
        {fields.map(([key, field]) => (
          <div key={key}>
            <dt>{printable(key)}</dt>
            <dd>
              <Value value={field} depth={depth + 1} />
            </dd>
          </div>
        ))}
      </dl>
    );
  }, [value]);
}

/** A few words on one line are data, such as `__init__.py`. */
function isProse(value: unknown): boolean {
  return typeof value === 'string' && /\n|(\S+ ){6}/.test(value.trim().slice(0, 500));
}

function Literal({ value }: { value: unknown }) {
  const text = formatValue(value);
  if (text.length < 80 && !text.includes('\n')) return <p>{text}</p>;
  return (
    <div class="card">
      <Block>{clip(text, MAX_SHOWN_CHARS)}</Block>
      {text.length > MAX_SHOWN_CHARS && (
        <footer>
          <Button class="plain" onClick={() => save('value.txt', new Blob([text]))}>
            <Download /> All of it
          </Button>
        </footer>
      )}
    </div>
  );
}
