/** Nothing here connects: a route is only a decision. */
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { settingsOf } from '../../backends/options.js';
import { Masks } from './masks.js';
import { destinationOf, matches } from './options.js';
import { routeTo } from './routes.js';

afterEach(() => void vi.unstubAllEnvs());

test.each([
  ['api.test', 'https://API.test./a', true],
  ['api.test', 'http://api.test', true],
  ['api.test', 'http://api.test:8080', false],
  ['api.test', 'http://api.test.evil.test', false],
  ['api.test', 'http://api.test@evil.test', false],
  ['api.test:8080', 'http://api.test', false],
  ['*.api.test', 'http://a.b.api.test', true],
  ['*.api.test', 'http://api.test', false],
  ['*.api.test', 'http://evilapi.test', false],
  ['bücher.test', 'http://xn--bcher-kva.test', true],
  ['127.0.0.1:81', 'http://0x7f.1:81', true],
  ['[0:0::1]:81', 'http://[::1]:81', true],
])('%s covers %s: %s', (pattern, url, expected) => {
  expect(matches(pattern, destinationOf(new URL(url)))).toBe(expected);
});

test.each([
  [{ allow: ['https://api.test'] }, /no scheme or path/],
  [{ allow: ['*'] }, /expected a host/],
  [{ allow: ['api.test:99999'] }, /expected a host/],
  [{ allow: ['a.test:81'], headers: { 'a.test': { key: 'k' } } }, /no host of network.allow/],
  [{ allow: ['a.test'], headers: { 'a.test': { key: 'hush\nhush' } } }, /^(?!.*hush).*one line/s],
  [{ allow: ['a.test'], headers: { 'a.test': { key: undefined } } }, /network/],
])('%j is refused', (network, message) => {
  expect(() => settingsOf({ network: Object(network) })).toThrow(message);
});

const destination = { host: 'api.test', port: 443 };

test.each([
  ...['127.0.0.1', '10.1.2.3', '192.168.0.9', '172.16.0.1', '169.254.0.1', '100.64.0.1'],
  ...[
    '0.0.0.0',
    '224.0.0.1',
    '::1',
    '::',
    'fe80::1',
    'fd00::1',
    '::ffff:10.0.0.1',
    '64:ff9b::a00:1',
  ],
])('a name that leads to %s is refused', async (address) => {
  const network = { allow: ['api.test'], resolve: async () => [address] };
  await expect(routeTo(network, destination, 'https')).rejects.toThrow(/no public address/);
});

test('a private address must be listed for the same port, and only checked ones are used', async () => {
  const resolve = async () => ['10.0.0.1', '10.0.0.2'];
  const other = { allow: ['api.test', '10.0.0.2:8080'], resolve };
  await expect(routeTo(other, destination, 'https')).rejects.toThrow(/no public address/);

  const route = await routeTo({ allow: ['api.test', '10.0.0.2'], resolve }, destination, 'https');
  const heard = vi.fn();
  route.lookup('api.test', { all: true }, heard);
  expect(heard).toHaveBeenCalledWith(null, [{ address: '10.0.0.2', family: 4 }]);
  expect(route.isLoopback).toBe(false);
});

test('behind a proxy, a name need not be known here, but must not be known to be private', async () => {
  vi.stubEnv('https_proxy', 'http://127.0.0.1:1');
  vi.stubEnv('no_proxy', '');
  vi.stubEnv('NO_PROXY', '');
  const routeBy = (resolve: () => Promise<string[]>) =>
    routeTo({ allow: ['api.test'], resolve }, destination, 'https');
  expect((await routeBy(() => Promise.reject(new Error('no')))).proxy?.port).toBe('1');
  await expect(routeBy(async () => ['10.0.0.1'])).rejects.toThrow(/no public address/);
});

const SECRET = 'sk-a/b+c=aab';
const masks = new Masks({
  allow: [],
  headers: {
    one: {
      authorization: `Bearer ${SECRET}`,
      accept: 'application/json',
      'x-api-version': '2022-11-28',
    },
    two: { authorization: `Basic ${btoa('ada:long password')}`, cookie: 'a=1; id=cookie-value' },
  },
});

test('a secret is masked in the forms that servers echo, and ordinary values are not', () => {
  const forms = [
    SECRET,
    encodeURIComponent(SECRET),
    'sk-a\\/b+c=aab',
    'long password',
    'cookie-value',
  ];
  for (const form of forms) expect(masks.inText(`<${form}>`)).toBe(`<${'*'.repeat(form.length)}>`);
  const plain = 'Bearer application/json 2022-11-28 a=1';
  expect(masks.inText(plain)).toBe(plain);
});

test('a stream is masked as its whole text would be, however it is cut', async () => {
  const piece = fc.constantFrom(SECRET, 'sk-a', 'aab', 's', 'Bearer', '-', 'x');
  const property = fc.asyncProperty(
    fc.array(piece),
    fc.integer({ min: 1, max: 20 }),
    async (pieces, size) => {
      const whole = pieces.join('');
      const chunks = whole.match(new RegExp(`.{1,${size}}`, 'g')) ?? [];
      const masked = await text(Readable.from(chunks).pipe(masks.inStream()));
      expect(masked).toBe(masks.inText(whole));
      expect(masked).not.toContain(SECRET);
    },
  );
  await fc.assert(property, { seed: 20, numRuns: 300 });
});
