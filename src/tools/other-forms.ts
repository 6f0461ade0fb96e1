/** Python has one form for a time and one for an integer, and a schema may ask for another. */
import { offsetMinutes, timeOfClock } from '../core/time-zone.js';

const DATE = /^\d{4}-\d\d-\d\d$/;
const TIME = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d)?)(\.\d+)?(Z|[+-]\d\d:?\d\d)?$/;

/**
 * What else stands for the same value, the closest first. `expected` is the type that a schema has
 * said it wants, if it has. A time with no offset is one in `timeZone`, as it is to the code.
 */
export function otherFormsOf(value: unknown, expected: string, timeZone: string): unknown[] {
  if (expected === 'bigint') return Number.isInteger(value) ? [BigInt(Number(value))] : [];
  if (typeof value !== 'string') return [];
  if (DATE.test(value)) return expected === 'date' && isDay(value) ? [new Date(value)] : [];

  const [, day = '', clock, fraction = '', offset] = TIME.exec(value) ?? [];
  const givenMs = Date.parse(`${day}T${clock}${offset ?? 'Z'}`);
  if (!isDay(day) || Number.isNaN(givenMs)) return [];
  const timeMs = offset ? givenMs : timeOfClock(timeZone, givenMs);
  const written = (ms: number) => new Date(ms).toISOString().slice(0, 19) + fraction;

  const inUtc = `${written(timeMs)}Z`;
  if (expected === 'date') return [new Date(inUtc)];
  // As JavaScript writes it, if that drops nothing.
  const utcForms = /^(\.\d{1,3}0*)?$/.test(fraction) ? [inUtc, new Date(inUtc).toJSON()] : [inUtc];
  if (offset) return utcForms;
  const minutes = offsetMinutes(timeZone, timeMs);
  const zoned = written(timeMs + minutes * 60_000) + writeOffset(minutes);
  // pandas has no dates but its times at midnight.
  return [zoned, ...utcForms, ...(/^[0:.]+$/.test(clock + fraction) ? [day] : [])];
}

/** `Date` would take 30 February for a day in March. */
function isDay(text: string): boolean {
  return new Date(text).toJSON()?.startsWith(text) ?? false;
}

function writeOffset(minutes: number): string {
  if (minutes === 0) return 'Z';
  return (
    (minutes < 0 ? '-' : '+') + new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16)
  );
}
