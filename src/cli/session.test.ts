import { expect, test } from 'vitest';
import { Session } from './session.js';

test('closes the newest first, and the rest even if one fails', async () => {
  const closed: string[] = [];
  const session = new Session();
  for (const name of ['store', 'team', 'server']) {
    session.own({
      async close() {
        closed.push(name);
        if (name === 'team') throw new Error('stuck');
      },
    });
  }

  await expect(session.close()).rejects.toThrow('stuck');
  expect(closed).toEqual(['server', 'team', 'store']);
});
