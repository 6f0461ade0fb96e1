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

/** A cell's `console`. A table is shown as any other value is. */
export const cellConsole = {
  log,
  info: log,
  debug: log,
  dir: logFirst,
  table: logFirst,
  error,
  warn: error,
  assert(condition: unknown, ...values: unknown[]): void {
    if (!condition)
      error(values.length > 0 ? `Assertion failed: ${format(values)}` : 'Assertion failed');
  },
};
