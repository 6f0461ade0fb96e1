import { tracebackOf } from './errors.js';
import { host } from './host.js';

const plain = (value: unknown) => (typeof value === 'string' ? value : inspect(value));
const numeric = (convert: (text: string) => number) => (value: unknown) =>
  inspect(typeof value === 'bigint' ? value : convert(String(value)));

const PLACEHOLDERS: Record<string, (value: unknown) => string> = {
  '%s': plain,
  '%d': numeric(Number),
  '%i': numeric(Number.parseInt),
  '%f': numeric(Number.parseFloat),
  '%j': (value) => String(JSON.stringify(value)),
  '%o': inspect,
  '%O': inspect,
  '%c': () => '',
};

function format(values: unknown[]): string {
  const [first, ...rest] = values;
  if (typeof first !== 'string' || rest.length === 0) return values.map(plain).join(' ');

  const filled = first.replace(/%[sdifjoOc%]/g, (placeholder) => {
    const fill = PLACEHOLDERS[placeholder];
    if (!fill) return '%';
    return rest.length > 0 ? fill(rest.shift()) : placeholder;
  });
  return [filled, ...rest.map(plain)].join(' ');
}

const log = (...values: unknown[]) => host.print('stdout', `${format(values)}\n`);
const error = (...values: unknown[]) => host.print('stderr', `${format(values)}\n`);
const logFirst = (value: unknown) => log(inspect(value));

const counts = new Map<unknown, number>();
const timers = new Map<unknown, number>();

function logTime(label: unknown = 'default'): void {
  const started = timers.get(label);
  if (started === undefined) error(`There is no timer ${plain(label)}`);
  else log(`${plain(label)}: ${(performance.now() - started).toFixed(3)}ms`);
}

/** A cell's `console`. A table is shown as any other value is, and a group is not indented. */
export const cellConsole = {
  log,
  info: log,
  debug: log,
  dir: logFirst,
  table: logFirst,
  error,
  warn: error,
  trace: error,
  group: (...values: unknown[]) => void (values.length > 0 && log(...values)),
  groupEnd() {},
  count(label: unknown = 'default'): void {
    counts.set(label, (counts.get(label) ?? 0) + 1);
    log(`${plain(label)}: ${counts.get(label)}`);
  },
  countReset: (label: unknown = 'default') => void counts.delete(label),
  time: (label: unknown = 'default') => void timers.set(label, performance.now()),
  timeLog: logTime,
  timeEnd(label: unknown = 'default'): void {
    logTime(label);
    timers.delete(label);
  },
  assert(condition: unknown, ...values: unknown[]): void {
    if (!condition)
      error(values.length > 0 ? `Assertion failed: ${format(values)}` : 'Assertion failed');
  },
};

// Node stops at 2, which hides most of a typical tool result.
const MAX_DEPTH = 4;
const MAX_ITEMS = 100;
const LINE_CHARS = 72;

interface Walk {
  enclosing: object[];
  /** Objects that were found inside themselves, in the order of their labels. */
  cyclic: object[];
}

/** A value as Node's `util.inspect` shows it, on one line if it fits. It calls no getter. */
export function inspect(value: unknown): string {
  return show(value, { enclosing: [], cyclic: [] });
}

function show(value: unknown, walk: Walk): string {
  if (typeof value === 'string') return quote(value);
  if (typeof value === 'bigint') return `${value}n`;
  if (typeof value === 'function') return showFunction(value.name, String(value));
  if (typeof value !== 'object' || value === null) {
    return Object.is(value, -0) ? '-0' : String(value);
  }

  if (walk.enclosing.includes(value)) {
    if (!walk.cyclic.includes(value)) walk.cyclic.push(value);
    return `[Circular *${walk.cyclic.indexOf(value) + 1}]`;
  }
  walk.enclosing.push(value);
  const text = showAtom(value) ?? showContainer(value, walk);
  walk.enclosing.pop();

  const label = walk.cyclic.indexOf(value) + 1;
  return label > 0 ? `<ref *${label}> ${text}` : text;
}

function quote(text: string): string {
  const mark = ["'", '"', '`'].find((each) => !text.includes(each)) ?? "'";
  const escaped = JSON.stringify(text).slice(1, -1).replaceAll('\\"', '"');
  return mark + escaped.replaceAll(mark, `\\${mark}`) + mark;
}

function showFunction(name: string, source: string): string {
  if (/^class\b/.test(source)) return `[class ${name || '(anonymous)'}]`;
  const kind = /^async\b/.test(source) ? 'AsyncFunction' : 'Function';
  return name ? `[${kind}: ${name}]` : `[${kind} (anonymous)]`;
}

function showAtom(value: object): string | undefined {
  if (value instanceof Error) return tracebackOf(value);
  if (value instanceof Date) return value.toJSON() ?? 'Invalid Date';
  if (value instanceof RegExp) return String(value);
  if (value instanceof Promise)
    return `Promise { <${host.isPending(value) ? 'pending' : 'settled'}> }`;
  if (value instanceof ArrayBuffer) return `ArrayBuffer { byteLength: ${value.byteLength} }`;
  return undefined;
}

function showContainer(value: object, walk: Walk): string {
  const name = classOf(value);
  if (walk.enclosing.length > MAX_DEPTH + 1) return `[${name}]`;
  const showItem = (item: unknown) => show(item, walk);

  if (value instanceof Map) {
    const showEntry = (entry: unknown[]) => entry.map(showItem).join(' => ');
    return layOut(`${name}(${value.size}) {`, firstOf(value, value.size, showEntry), '}');
  }
  if (value instanceof Set) {
    return layOut(`${name}(${value.size}) {`, firstOf(value, value.size, showItem), '}');
  }
  if (isList(value)) {
    const opener = name === 'Array' ? '[' : `${name}(${value.length}) [`;
    return layOut(opener, firstOf(value, value.length, showItem), ']');
  }
  return layOut(name === 'Object' ? '{' : `${name} {`, showFields(value, walk), '}');
}

function classOf(value: object): string {
  const prototype = Object.getPrototypeOf(value);
  if (prototype === null) return '[Object: null prototype]';
  return String(prototype.constructor?.name || prototype[Symbol.toStringTag] || 'Object');
}

function isList(value: object): value is Iterable<unknown> & { length: number } {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && 'length' in value);
}

function firstOf<Item>(items: Iterable<Item>, count: number, showItem: (item: Item) => string) {
  const shown: string[] = [];
  for (const item of items) {
    if (shown.push(showItem(item)) === MAX_ITEMS) break;
  }
  const more = count - shown.length;
  return more > 0 ? [...shown, `... ${more} more item${more > 1 ? 's' : ''}`] : shown;
}

function showFields(value: object, walk: Walk): string[] {
  return Reflect.ownKeys(value).flatMap((key) => {
    const field = Object.getOwnPropertyDescriptor(value, key);
    if (!field?.enumerable) return [];

    const accessors = [field.get && 'Getter', field.set && 'Setter'].filter(Boolean).join('/');
    return `${showKey(key)}: ${accessors ? `[${accessors}]` : show(field.value, walk)}`;
  });
}

function showKey(key: string | symbol): string {
  if (typeof key === 'symbol') return `[${String(key)}]`;
  return /^[a-z_]\w*$/i.test(key) ? key : quote(key);
}

function layOut(opener: string, items: string[], closer: string): string {
  if (items.length === 0) return opener + closer;
  const line = `${opener} ${items.join(', ')} ${closer}`;
  if (line.length <= LINE_CHARS && !line.includes('\n')) return line;

  const rows = closer === ']' && items.length > 6 ? fillRows(items) : items;
  return `${opener}\n  ${rows.join(',\n').replaceAll('\n', '\n  ')}\n${closer}`;
}

/** Short items share a line. */
function fillRows(items: string[]): string[] {
  const rows: string[] = [];
  for (const item of items) {
    const joined = `${rows.at(-1)}, ${item}`;
    const fits = rows.length > 0 && joined.length <= LINE_CHARS && !/[\n{[]/.test(joined);
    if (fits) rows[rows.length - 1] = joined;
    else rows.push(item);
  }
  return rows;
}
