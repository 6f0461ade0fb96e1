/**
 * `node bench/accuracy/write-sets.js FOLDER` writes two model-written task sets and their files:
 * reported.jsonl, and tuning.jsonl. Try changes to a prompt on the second alone. The answers are
 * worked out here, in JavaScript, so they owe nothing to the Python that an agent writes.
 */
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  addDays,
  customers,
  DAY_MS,
  invoices,
  loans,
  orders,
  parts,
  RATES,
  staff,
  visits,
} from './world.js';

/** @typedef {[task: string, expected: unknown]} Task */

/** @template Row @param {Row[]} rows @param {(row: Row) => number | boolean} amountOf */
const sum = (rows, amountOf) => rows.reduce((total, row) => total + Number(amountOf(row)), 0);

/** The key whose rows add up to the most. @template Row @param {Row[]} rows
 * @param {(row: Row) => string | number} keyOf @param {(row: Row) => number | boolean} amountOf */
function top(rows, keyOf, amountOf) {
  /** @param {string | number} key */
  const totalOf = (key) => sum(rows, (row) => keyOf(row) === key && amountOf(row));
  const [first = '', second = ''] = [...new Set(rows.map(keyOf))].sort(
    (a, b) => totalOf(b) - totalOf(a),
  );
  if (totalOf(first) === totalOf(second)) throw new Error(`${first} and ${second} are tied`);
  return first;
}

/** @param {number[]} values */
function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = sorted.slice((sorted.length - 1) >> 1, (sorted.length >> 1) + 1);
  return sum(middle, Number) / middle.length;
}

/** @param {string} from @param {string} to */
const daysBetween = (from, to) => (Date.parse(to) - Date.parse(from)) / DAY_MS;
/** With both ends. @param {string} from @param {string} to */
const datesOf = (from, to) =>
  Array.from({ length: daysBetween(from, to) + 1 }, (_, days) => addDays(from, days));
/** @param {string} date */
const weekday = (date) => new Date(date).toLocaleString('en', { weekday: 'long', timeZone: 'UTC' });
/** @param {string} date */
const isWorkday = (date) => !weekday(date).startsWith('S');
/** @param {string} year @param {string} day */
const allOn = (year, day) =>
  datesOf(`${year}-01-01`, `${year}-12-31`).filter((date) => weekday(date) === day);

/** @param {(typeof orders)[number]} order */
const value = (order) => order.quantity * order.unit_price;
const revenue = 'Revenue is quantity times unit_price.';

// biome-ignore format: one task on each line
/** @type {Record<string, Task[]>} */
const TABLES = {
  'orders.csv': [
    ['How many orders were returned?', sum(orders, (o) => o.status === 'returned')],
    [`What is the total revenue of delivered orders? ${revenue}`, sum(orders, (o) => o.status === 'delivered' && value(o))],
    [`Which region has the highest revenue, over all orders? ${revenue}`, top(orders, (o) => o.region, value)],
    ['Which customer ordered the most units in total?', top(orders, (o) => o.customer, (o) => o.quantity)],
    ['How many chairs were ordered in the south region?', sum(orders, (o) => o.product === 'chair' && o.region === 'south' && o.quantity)],
    ['How many orders were placed in March 2024?', sum(orders, (o) => o.date.startsWith('2024-03'))],
    [`Which month, as a number from 1 to 12, had the highest revenue? ${revenue}`, top(orders, (o) => Number(o.date.slice(5, 7)), value)],
    ['How many orders were placed on a Saturday or a Sunday?', sum(orders, (o) => !isWorkday(o.date))],
    ['On how many different dates was a desk ordered?', new Set(orders.filter((o) => o.product === 'desk').map((o) => o.date)).size],
    [`How many orders that were not cancelled have a revenue above 500? ${revenue}`, sum(orders, (o) => o.status !== 'cancelled' && value(o) > 500)],
  ],
  'staff.csv': [
    ['What is the total salary of the support team?', sum(staff, (s) => s.team === 'support' && s.salary)],
    ['What is the median salary?', median(staff.map((s) => s.salary))],
    ['How many people have no bonus?', sum(staff, (s) => s.bonus === '')],
    ['What is the id of the person who was hired first?', top(staff, (s) => s.id, (s) => daysBetween(s.hired, '2030-01-01'))],
    ['What does the sales team cost, in salaries and bonuses together? An empty bonus is 0.', sum(staff, (s) => s.team === 'sales' && s.salary + Number(s.bonus))],
    ['How many people hired before 2020 have a salary above 60000?', sum(staff, (s) => s.hired < '2020' && s.salary > 60_000)],
  ],
  'visits.jsonl': [
    ['How many visits had a status of 500?', sum(visits, (v) => v.status === 500)],
    ['Which page took the most time in total?', top(visits, (v) => v.page, (v) => v.ms)],
    ['What is the longest time, in ms, of a visit to /docs with status 200?', Math.max(...visits.filter((v) => v.page === '/docs' && v.status === 200).map((v) => v.ms))],
    ['How many visits took longer than the mean?', sum(visits, (v) => v.ms > sum(visits, (each) => each.ms) / visits.length)],
  ],
};

const AS_DATE = 'Write it as YYYY-MM-DD.';

// biome-ignore format: one task on each line
/** @type {Task[]} */
const DATES = [
  ['How many days after 17 March 1998 is 2 November 2031?', daysBetween('1998-03-17', '2031-11-02')],
  [`What date is 1000 days after 29 February 2024? ${AS_DATE}`, addDays('2024-02-29', 1000)],
  [`What date is 275 days before 10 January 2021? ${AS_DATE}`, addDays('2021-01-10', -275)],
  ['On which day of the week does 23 August 2047 fall?', weekday('2047-08-23')],
  ['How many days from 1 April 2025 to 30 September 2025, both included, are Monday to Friday?', sum(datesOf('2025-04-01', '2025-09-30'), isWorkday)],
  ['How many times is the 13th of a month a Friday in the years 2030 to 2039?', sum(datesOf('2030-01-01', '2039-12-31'), (d) => d.endsWith('-13') && weekday(d) === 'Friday')],
  [`What is the date of the last Thursday of October 2033? ${AS_DATE}`, allOn('2033', 'Thursday').findLast((d) => d < '2033-11')],
  [`What is the date of the second Tuesday of May 2029? ${AS_DATE}`, allOn('2029', 'Tuesday').filter((d) => d > '2029-05')[1]],
  ['How many Sundays are there in 2034?', allOn('2034', 'Sunday').length],
  [`Counting only Mondays to Fridays, what date is 45 working days after 3 June 2026? ${AS_DATE}`, datesOf('2026-06-04', '2026-12-31').filter(isWorkday)[44]],
  ['Which day of the year is 19 October 2028, if 1 January is day 1?', datesOf('2028-01-01', '2028-10-19').length],
  ['How many minutes pass from 22:47 on 27 February 2023 to 06:05 on 3 March 2023?', daysBetween('2023-02-27T22:47Z', '2023-03-03T06:05Z') * 1440],
  ['What is the Unix timestamp, in seconds, of 15:30 UTC on 6 July 2019?', Date.parse('2019-07-06T15:30Z') / 1000],
  [`On which date, in UTC, is the Unix timestamp 1987654321? ${AS_DATE}`, new Date(1_987_654_321_000).toISOString().slice(0, 10)],
  ['How many leap years are there from 1583 to 2417?', sum(datesOf('1583-01-01', '2417-12-31'), (d) => d.endsWith('02-29'))],
  ['What is the first year after 2040 in which 25 December is a Sunday?', Number(datesOf('2041-01-01', '2055-01-01').find((d) => d.endsWith('12-25') && weekday(d) === 'Sunday')?.slice(0, 4))],
  [`A meeting is held every 17 days. The first is on 8 January 2027. When is the 20th? ${AS_DATE}`, addDays('2027-01-08', 17 * 19)],
  ['How many months of 2032 begin on a Saturday or a Sunday?', sum(datesOf('2032-01-01', '2032-12-31'), (d) => d.endsWith('-01') && !isWorkday(d))],
  ['Sort 2022-11-05, 2021-04-19, 2023-01-30, 2021-12-24 and 2022-02-08. What is the longest gap between neighbours, in days?', daysBetween('2022-02-08', '2022-11-05')],
  ['How many whole weeks are there from 12 September 2011 to 4 May 2026?', Math.floor(daysBetween('2011-09-12', '2026-05-04') / 7)],
];

const bills = invoices.map((invoice) => {
  const owner = customers.find(({ id }) => id === invoice.customer_id);
  return { ...invoice, ...owner, usd: invoice.amount * Number(RATES[owner?.currency ?? '']) };
});
/** @param {(typeof parts)[number]} part */
const shortfall = (part) => Math.max(0, part.minimum - part.in_stock);

// biome-ignore format: one task on each line
/** @type {Task[]} */
const TOOLS = [
  ['How many invoices does the customer named Farah have?', sum(bills, (b) => b.name === 'Farah')],
  ["What do all of Chen's invoices come to, in Chen's own currency?", sum(bills, (b) => b.name === 'Chen' && b.amount)],
  ["What do all of Bruno's invoices come to, in US dollars?", sum(bills, (b) => b.name === 'Bruno' && b.usd)],
  ['How many invoices are unpaid, over all customers?', sum(bills, (b) => !b.paid)],
  ['What do all unpaid invoices come to, in US dollars?', sum(bills, (b) => !b.paid && b.usd)],
  ['What is the name of the customer whose invoices come to the most in US dollars?', top(bills, (b) => b.name ?? '', (b) => b.usd)],
  ['How many invoices do the customers in Porto have together?', sum(bills, (b) => b.city === 'Porto')],
  ["Which city's customers have been invoiced the most in US dollars?", top(bills, (b) => b.city ?? '', (b) => b.usd)],
  ['What is the number of the invoice that is worth the most in US dollars?', top(bills, (b) => b.number, (b) => b.usd)],
  ['How many unpaid invoices were due before 1 April 2025?', sum(bills, (b) => !b.paid && b.due < '2025-04-01')],
  [`What is the latest due date of any invoice? ${AS_DATE}`, bills.map((b) => b.due).sort().at(-1)],
  ['How many customers have at least one unpaid invoice?', new Set(bills.filter((b) => !b.paid).map((b) => b.id)).size],
  ['What is the name of the customer who got invoice number 527?', bills.find((b) => b.number === 527)?.name],
  ['What do the paid invoices of customers who use GBP come to, in GBP?', sum(bills, (b) => b.paid && b.currency === 'GBP' && b.amount)],
  ['How many invoices are due in February 2025?', sum(bills, (b) => b.due.startsWith('2025-02'))],
  ['How many NOK are 340 GBP worth, going by their rates in US dollars?', (340 * Number(RATES.GBP)) / Number(RATES.NOK)],
  ['What is the whole stock of parts worth, at cost?', sum(parts, (p) => p.in_stock * p.cost)],
  ['What would it cost to bring every part that is below its minimum up to that minimum?', sum(parts, (p) => shortfall(p) * p.cost)],
  ["Which part's stock is worth the most, at cost?", top(parts, (p) => p.name, (p) => p.in_stock * p.cost)],
  ['The costs of parts are in EUR. What is one unit of each part, all together, in US dollars?', sum(parts, (p) => p.cost) * Number(RATES.EUR)],
];

// biome-ignore format: one task on each line
/** @type {Task[]} */
const TUNING_TABLE = [
  ['For how many days in total was Dune on loan?', sum(loans, (l) => l.title === 'Dune' && l.days)],
  ['Which branch made the most loans?', top(loans, (l) => l.branch, () => 1)],
  ['How many loans at the hill branch lasted over 21 days?', sum(loans, (l) => l.branch === 'hill' && l.days > 21)],
];

// biome-ignore format: one task on each line
/** @type {Task[]} */
const TUNING = [
  ['How many hours are there in the first 200 days of a year, less one for every Monday among them, in 2036?', 4800 - sum(datesOf('2036-01-01', addDays('2036-01-01', 199)), (d) => weekday(d) === 'Monday')],
  ['What is the sum of the digits of 7 to the power of 40?', sum([...String(7n ** 40n)], Number)],
  ['In which city is the customer named Hana?', customers.find((c) => c.name === 'Hana')?.city],
  ['What is the smallest amount on any invoice of the customer with the id C4?', Math.min(...bills.filter((b) => b.id === 'C4').map((b) => b.amount))],
  ['How many letters do the names of all the parts have together?', sum(parts, (p) => p.name.length)],
  ['How many different currencies do the customers use?', new Set(customers.map((c) => c.currency)).size],
  ['How many EUR do 50 US dollars buy?', 50 / Number(RATES.EUR)],
  ['How many invoices have an even number?', sum(bills, (b) => b.number % 2 === 0)],
  ['What is the name of the part with the lowest unit cost?', top(parts, (p) => p.name, (p) => 1 / p.cost)],
  ['What do the invoice numbers of the customer named Hana add up to?', sum(bills, (b) => b.name === 'Hana' && b.number)],
];

/** @param {object[]} rows @param {string} separator */
const csv = (rows, separator = ',') =>
  [Object.keys(rows[0] ?? {}), ...rows.map(Object.values)].map((row) => row.join(separator));

/** @param {string} kind @param {Task[]} tasks @param {string[]} [files] */
const linesOf = (kind, tasks, files) =>
  tasks.map(([task, expected], index) =>
    JSON.stringify({ id: `${kind}-${index + 1}`, task, expected, files }),
  );

const FILES = {
  'orders.csv': csv(orders),
  'staff.csv': csv(staff, ';'),
  'visits.jsonl': visits.map((visit) => JSON.stringify(visit)),
  'loans.csv': csv(loans),
  'reported.jsonl': [
    ...Object.entries(TABLES).flatMap(([file, tasks]) => linesOf(`table-${file}`, tasks, [file])),
    ...linesOf('dates', DATES),
    ...linesOf('tools', TOOLS),
  ],
  'tuning.jsonl': [...linesOf('table', TUNING_TABLE, ['loans.csv']), ...linesOf('other', TUNING)],
};

const [folder] = process.argv.slice(2);
if (!folder) throw new Error('Usage: node bench/accuracy/write-sets.js FOLDER');
mkdirSync(folder, { recursive: true });
for (const [name, lines] of Object.entries(FILES)) {
  writeFileSync(join(folder, name), `${lines.join('\n')}\n`);
}
