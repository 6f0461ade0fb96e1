/** QuickJS has no locale data, and would ignore the arguments of these methods without a word. */
import { messageOf } from '../../../core/errors.js';
import { host } from './host.js';

/** What the worker can do with its own locale data. */
export type LocaleMethod =
  'number' | 'bigint' | 'dateTime' | 'date' | 'time' | 'instant' | 'compare';

function ask(method: LocaleMethod, values: unknown[], locales: unknown, options: unknown): string {
  try {
    return host.localise(JSON.stringify([method, values.map(String), locales, options]));
  } catch (error) {
    throw new RangeError(messageOf(error));
  }
}

function compare(a: unknown, b: unknown, locales: unknown, options: unknown): number {
  return Number(ask('compare', [a, b], locales, options));
}

function formatting(method: LocaleMethod) {
  return function (this: { valueOf(): unknown }, locales?: unknown, options?: unknown): string {
    return ask(method, [this.valueOf()], locales, options);
  };
}

const intl = {
  NumberFormat: function NumberFormat(locales?: unknown, options?: unknown) {
    const methodFor = (value: unknown) => (typeof value === 'bigint' ? 'bigint' : 'number');
    return { format: (value: unknown) => ask(methodFor(value), [value], locales, options) };
  },
  DateTimeFormat: function DateTimeFormat(locales?: unknown, options?: unknown) {
    return {
      format: (date: unknown = Date.now()) => ask('instant', [Number(date)], locales, options),
    };
  },
  Collator: function Collator(locales?: unknown, options?: unknown) {
    return { compare: (a: unknown, b: unknown) => compare(a, b, locales, options) };
  },
};

/** Replaces the `toLocale…` methods and `localeCompare`, and adds the common parts of `Intl`. */
export function installLocales(): void {
  Object.assign(Number.prototype, { toLocaleString: formatting('number') });
  Object.assign(Date.prototype, {
    toLocaleString: formatting('dateTime'),
    toLocaleDateString: formatting('date'),
    toLocaleTimeString: formatting('time'),
  });
  Object.assign(String.prototype, {
    localeCompare(this: string, other: unknown, locales?: unknown, options?: unknown) {
      return compare(this, other, locales, options);
    },
  });

  const hidden = { writable: true, configurable: true };
  Object.defineProperty(BigInt.prototype, 'toLocaleString', {
    ...hidden,
    value: formatting('bigint'),
  });
  Object.defineProperty(globalThis, 'Intl', { ...hidden, value: intl });
}
