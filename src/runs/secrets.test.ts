import { expect, test } from 'vitest';
import { Secrets } from './secrets.js';

function hidden(key: string): string {
  const secrets = new Secrets();
  secrets.learn(key);
  return JSON.parse(secrets.hide(JSON.stringify(`a ${key}.`)));
}

test.each([
  'placeholder',
  'not-needed',
  'lm-studio',
  'sk-no-key-required',
  'your_api_key_here',
  'NOT_REQUIRED',
  'Passwort',
  '12345678',
])('ordinary text such as %s is left as it is', (key) => expect(hidden(key)).toBe(`a ${key}.`));

test.each(['sk-secret', 'hunter2hunter2', 'aBcDeFgHiJ', 'correct-horse-battery', 'f'.repeat(32)])(
  'a key such as %s is masked',
  (key) => expect(hidden(key)).toMatch(/^a \[API key \w{8}\]\.$/),
);
