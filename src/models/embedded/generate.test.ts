import { expect, test } from 'vitest';
import { samplingFor } from './generate.js';

function temperatureAfter(...codes: string[]): number {
  return samplingFor(
    codes.flatMap((code, index) => [
      { role: 'assistant', content: `Try ${index}.\n\`\`\`python\n${code}\n\`\`\`` },
      { role: 'user', content: 'It failed.' },
    ]),
  ).temperature;
}

test('is greedy while the code keeps changing', () => {
  expect(temperatureAfter()).toBe(0);
  expect(temperatureAfter('a', 'b')).toBe(0);
  expect(temperatureAfter('a', 'a', 'b')).toBe(0);
});

test('gets freer with each repeat, up to a limit', () => {
  expect(temperatureAfter('a', 'a')).toBe(0.6);
  expect(temperatureAfter('a', 'b', 'a')).toBe(0.6);
  expect(temperatureAfter('a', 'a', 'a', 'a', 'a')).toBe(1.2);
});
