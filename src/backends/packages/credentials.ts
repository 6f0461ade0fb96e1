import { unescape as unescapeUrl } from 'node:querystring';
import type { Resource } from '../../core/download.js';

// A password may be unescaped and hold anything, but an `@` in a path is no sign of one.
const CREDENTIALS = /:\/\/(?:[^\s/:]*:(?!\d+\/).*?@)?(?:[^\s/]*@)?/g;

/** Takes the user name and password out of each URL in a text. */
export function withoutCredentials(text: string): string {
  return text.replace(CREDENTIALS, '://');
}

/** A resource with credentials moved to a header: its own, or those of `home` on the same origin. */
export function authorised(url: URL, home: URL = url): Resource {
  const hasOwn = url.username !== '' || url.password !== '';
  const { username, password } = !hasOwn && url.origin === home.origin ? home : url;
  const basic = Buffer.from(unescapeUrl(`${username}:${password}`)).toString('base64');

  return {
    url: `${url.origin}${url.pathname}${url.search}`,
    headers: username || password ? { authorization: `Basic ${basic}` } : {},
    deniedHint: 'it is blocked, or the credentials in its URL are missing or wrong',
  };
}
