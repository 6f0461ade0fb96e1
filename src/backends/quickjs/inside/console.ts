import { host } from './host.js';
import { inspect } from './inspect.js';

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
