import fc from 'fast-check';
import { expect, test } from 'vitest';
import { History } from './history.js';

/** For each task, its steps: how many calls the reply made, how many got a result, and how long. */
const conversations = fc.array(
  fc.array(fc.record({ calls: fc.nat(3), answered: fc.nat(3), size: fc.nat(2000) }), {
    maxLength: 5,
  }),
  { minLength: 1, maxLength: 4 },
);

function historyOf(tasks) {
  const history = new History();
  for (const [index, steps] of tasks.entries()) {
    history.add('task', `task ${index} ${'t'.repeat(1000)}`);
    for (const { calls: count, answered, size } of steps) {
      const calls = Array.from({ length: count }, () => ({ id: 'a', name: 'b', input: '{}' }));
      history.add('reply', 'r', count > 0 ? { native: { text: '', calls } } : {});
      for (let call = 0; call < Math.min(count, answered); call++) {
        history.add('observation', 'o'.repeat(size), { call });
      }
      history.add('observation', 'a note');
    }
  }
  return history;
}

test('shrinking ends, keeps the current task whole, and in text keeps roles alternating', () => {
  const property = fc.property(conversations, (tasks) => {
    const history = historyOf(tasks);
    const current = `task ${tasks.length - 1} ${'t'.repeat(1000)}`;
    let rounds = 0;
    do {
      const messages = history.toMessages('text');
      expect(messages.some(({ content }) => content.includes(current))).toBe(true);
      expect(messages.map(({ role }) => role)).toEqual(
        messages.map((_, index) => (index % 2 ? 'assistant' : 'user')),
      );
      expect(messages.length % 2).toBe(1);
      expect(++rounds).toBeLessThan(15);
    } while (history.shrink());
    expect(JSON.stringify(history.toMessages())).not.toContain('o'.repeat(301));
  });
  fc.assert(property, { seed: 1 });
});

test('every native call is followed at once by one result, and no result lacks its call', () => {
  const property = fc.property(conversations, (tasks) => {
    let owed = 0;
    const roles = historyOf(tasks)
      .toMessages('tool')
      .map(({ role }) => role);
    expect(roles.join()).not.toContain('tool,user');
    for (const { role, calls = [] } of historyOf(tasks).toMessages('tool')) {
      expect(role === 'tool').toBe(owed > 0);
      owed = role === 'tool' ? owed - 1 : calls.length;
    }
    expect(owed).toBe(0);
  });
  fc.assert(property, { seed: 1 });
});
