import { isRecord } from '../../../core/values.js';
import type { LocaleMethod } from '../inside/locale.js';

type Format = (values: string[], locales: string[], options: object) => string | number;

const MAX_REQUEST_CHARS = 1024 * 1024;

const dateOf = ([time]: string[]) => new Date(Number(time));

const METHODS: Record<LocaleMethod, Format> = {
  number: ([text], ...how) => Number(text).toLocaleString(...how),
  bigint: ([text = ''], ...how) => BigInt(text).toLocaleString(...how),
  dateTime: (values, ...how) => dateOf(values).toLocaleString(...how),
  date: (values, ...how) => dateOf(values).toLocaleDateString(...how),
  time: (values, ...how) => dateOf(values).toLocaleTimeString(...how),
  instant: (values, ...how) => new Intl.DateTimeFormat(...how).format(dateOf(values)),
  compare: ([a = '', b = ''], ...how) => a.localeCompare(b, ...how),
};

/** Formats or compares for a cell. The defaults are `en-US` and `timeZone`, not the host's own. */
export function localise(request: string, timeZone: string): string {
  if (request.length > MAX_REQUEST_CHARS) throw new Error('the text is too long');
  const [method, values, locales, options] = JSON.parse(request);
  const format = Object.entries(METHODS).find(([name]) => name === method)?.[1];
  if (!format) throw new Error('there is no such method');

  const wanted = [locales ?? [], 'en-US'].flat().map(String);
  const settings = { timeZone, ...(isRecord(options) && options) };
  return String(format([values].flat().map(String), wanted, settings));
}
