import { tool } from 'codewright';
import { z } from 'zod/v3';

export const pay = tool({
  name: 'pay',
  description: 'Pays an amount.',
  input: z.object({ amount: z.number() }),
  needsApproval: true,
  execute: ({ amount }) => `paid ${amount}`,
});
