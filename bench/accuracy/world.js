/** The made-up records that the tasks ask about. The same seed always gives the same ones. */

let seed = 20_240_230;
/** A whole number from `low` to `high`. @param {number} low @param {number} high */
function between(low, high) {
  seed = (seed * 48_271) % 2_147_483_647;
  return low + (seed % (high - low + 1));
}

/** @template Item @param {Item[]} items */
const oneOf = (items) => /** @type {Item} */ (items[between(0, items.length - 1)]);

/** @template Item @param {number} length @param {(index: number) => Item} make */
const many = (length, make) => Array.from({ length }, (_, index) => make(index));

export const DAY_MS = 86_400_000;

/** The date so many days after another. @param {string} date @param {number} days */
export const addDays = (date, days) =>
  new Date(Date.parse(date) + days * DAY_MS).toISOString().slice(0, 10);

const NAMES = ['Amara', 'Bruno', 'Chen', 'Dalia', 'Emil', 'Farah', 'Goran', 'Hana'];
const PRICES = { lamp: 35, desk: 240, chair: 85, shelf: 60, rug: 120 };

export const orders = many(150, (index) => {
  const [product, price] = oneOf(Object.entries(PRICES));
  return {
    order_id: 1001 + index,
    date: addDays('2024-01-01', between(0, 365)),
    customer: oneOf(NAMES),
    region: oneOf(['north', 'south', 'east', 'west']),
    product,
    quantity: between(1, 9),
    unit_price: price,
    status: oneOf(['delivered', 'delivered', 'delivered', 'returned', 'cancelled']),
  };
});

export const staff = many(48, (index) => ({
  id: `E${101 + index}`,
  team: oneOf(['design', 'sales', 'support', 'finance']),
  hired: addDays('2015-01-01', between(0, 3300)),
  salary: between(380, 990) * 100,
  bonus: oneOf(['', 500, 1200, 2500]),
}));

export const visits = many(120, () => ({
  page: oneOf(['/home', '/pricing', '/docs', '/blog', '/login']),
  status: oneOf([200, 200, 200, 200, 404, 500]),
  ms: between(20, 900),
}));

export const customers = NAMES.map((name, index) => ({
  id: `C${index + 1}`,
  name,
  city: oneOf(['Oslo', 'Porto', 'Graz']),
  currency: oneOf(['EUR', 'NOK', 'GBP']),
}));

export const invoices = many(40, (index) => ({
  number: 501 + index,
  customer_id: oneOf(customers).id,
  amount: between(5, 90) * 10,
  due: addDays('2025-01-01', between(0, 180)),
  paid: between(0, 2) > 0,
}));

/** How many US dollars one unit buys. @type {Record<string, number>} */
export const RATES = { EUR: 1.25, NOK: 0.125, GBP: 1.5 };

export const parts = ['axle', 'bolt', 'cog', 'dial', 'fuse', 'gear'].map((name) => ({
  name,
  in_stock: between(0, 60),
  minimum: between(15, 40),
  cost: between(2, 30),
}));

/** Only the tasks for tuning ask about these. */
export const loans = many(60, () => ({
  title: oneOf(['Emma', 'Ulysses', 'Beloved', 'Dune']),
  branch: oneOf(['harbour', 'hill', 'market']),
  days: between(1, 40),
}));
