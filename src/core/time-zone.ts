/** Time zones, by their IANA names. */

/** The name as the time zone database spells it. Undefined if there is no such zone. */
export function findTimeZone(name: string): string | undefined {
  // The first use of `Intl` takes some milliseconds.
  if (name === 'UTC') return name;
  try {
    const { timeZone } = new Intl.DateTimeFormat('en', { timeZone: name }).resolvedOptions();
    if (!/^[A-Z]/.test(timeZone)) return undefined;
    // `Intl` may answer with an older name, such as Asia/Calcutta.
    const isOwnSpelling = /^[A-Z][a-z]+\/[A-Z][a-z]/.test(name) && timeZone !== 'UTC';
    return isOwnSpelling && timeZone.toLowerCase() !== name.toLowerCase() ? name : timeZone;
  } catch {
    return undefined;
  }
}

/** The zone of this machine's user. */
export function localTimeZone(): string {
  // `Intl` knows no zone by its file.
  const inFile = process.env.TZ?.split('zoneinfo/')[1];
  const name = inFile ?? new Intl.DateTimeFormat().resolvedOptions().timeZone;
  return findTimeZone(name ?? 'UTC') ?? 'UTC';
}

const formats = new Map<string, Intl.DateTimeFormat>();

/** How many minutes the zone's clocks are ahead of UTC at that time. */
export function offsetMinutes(timeZone: string, timeMs: number): number {
  if (timeZone === 'UTC' || Number.isNaN(new Date(timeMs).getTime())) return 0;
  const format =
    formats.get(timeZone) ??
    new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
  formats.set(timeZone, format);
  const [, sign = '', hours = 0, minutes = 0] =
    /GMT([+-])(\d+):(\d+)/.exec(format.format(timeMs)) ?? [];
  return Number(`${sign}1`) * (Number(hours) * 60 + Number(minutes));
}

const DAY_MS = 86_400_000;

/** The time at which the zone's clocks show `clockMs`. Where they change, it is as in Python. */
export function timeOfClock(timeZone: string, clockMs: number): number {
  const [before = 0, after = 0] = [-DAY_MS, DAY_MS].map((shift) =>
    offsetMinutes(timeZone, clockMs + shift),
  );
  const fits = (offset: number) => offsetMinutes(timeZone, clockMs - offset * 60_000) === offset;
  return clockMs - ([before, after].find(fits) ?? before) * 60_000;
}

const WEEKDAYS = 'Sunday Monday Tuesday Wednesday Thursday Friday Saturday'.split(' ');

/** Such as `Friday 2027-01-01`. */
export function todayIn(timeZone: string): string {
  const now = Date.now();
  const clock = new Date(now + offsetMinutes(timeZone, now) * 60_000);
  return `${WEEKDAYS[clock.getUTCDay()]} ${clock.toISOString().slice(0, 10)}`;
}
