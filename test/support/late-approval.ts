import { expect } from 'vitest';
import { tool } from '../../src/index.js';
import { gate } from './gate.js';
import { shopTools } from './stores.js';

/** Options under which `pay(1)` is approved only once the code calls `go_on`, which waits for it. */
export function lateApproval() {
  const { pay, made } = shopTools();
  const asked = gate();
  const goOn = tool({
    name: 'go_on',
    description: '',
    async execute() {
      asked.open();
      await expect.poll(() => made).toEqual(['pay 1']);
    },
  });
  return { tools: [pay, goOn], onApproval: () => asked.opened.then(() => ({ approved: true })) };
}
