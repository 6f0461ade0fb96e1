import fc from 'fast-check';
import { expect, test } from 'vitest';
import { History } from './history.js';

test('shrinking ends, keeps the current task whole, and keeps roles alternating', () => {
  const stepSizes = fc.array(fc.nat(2000), { maxLength: 6 });
  const property = fc.property(fc.array(stepSizes, { minLength: 1, maxLength: 5 }), (tasks) => {
    const history = new History();
    let current = '';
    for (const [index, steps] of tasks.entries()) {
      current = `task ${index} ${'t'.repeat(1000)}`;
      history.add('task', current);
      for (const size of steps) {
        history.add('reply', 'r'.repeat(size));
        history.add('observation', 'o'.repeat(size));
      }
    }

    let rounds = 0;
    do {
      const messages = history.toMessages();
      expect(messages.some(({ content }) => content.includes(current))).toBe(true);
      expect(messages.map(({ role }) => role)).toEqual(
        messages.map((_, index) => (index % 2 ? 'assistant' : 'user')),
      );
      expect(messages.length % 2).toBe(1);
      expect(++rounds).toBeLessThan(15);
    } while (history.shrink());
    expect(JSON.stringify(history.toMessages()).length).toBeLessThan(2000);
  });
  fc.assert(property, { seed: 1 });
});
