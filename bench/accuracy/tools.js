/** The tools that every agent has in every task. */
import { tool } from 'codewright';
import { z } from 'zod';
import { customers, invoices, parts, RATES } from './world.js';

/** @template Found @param {Found | undefined} found @param {string} problem */
function required(found, problem) {
  if (found === undefined) throw new Error(problem);
  return found;
}

export const listCustomers = tool({
  name: 'list_customers',
  description: 'All customers.',
  input: z.object({}),
  output: z.array(
    z.object({ id: z.string(), name: z.string(), city: z.string(), currency: z.string() }),
  ),
  execute: () => customers,
});

export const getInvoices = tool({
  name: 'get_invoices',
  description: "One customer's invoices, in that customer's currency. due is YYYY-MM-DD.",
  input: z.object({ customer_id: z.string().describe('Such as C1.') }),
  output: z.array(
    z.object({ number: z.int(), amount: z.number(), due: z.string(), paid: z.boolean() }),
  ),
  execute({ customer_id: id }) {
    required(
      customers.find((each) => each.id === id),
      `no customer has the id ${id}`,
    );
    return invoices
      .filter((each) => each.customer_id === id)
      .map(({ customer_id: _, ...invoice }) => invoice);
  },
});

export const usdRate = tool({
  name: 'usd_rate',
  description: 'How many US dollars one unit of a currency buys.',
  input: z.object({ currency: z.string().describe('Such as EUR.') }),
  output: z.number(),
  execute: ({ currency }) => required(RATES[currency], `no rate for ${currency}`),
});

export const listParts = tool({
  name: 'list_parts',
  description: 'The parts in the warehouse. cost is for one unit.',
  input: z.object({}),
  output: z.array(
    z.object({ name: z.string(), in_stock: z.int(), minimum: z.int(), cost: z.number() }),
  ),
  execute: () => parts,
});
