/** Which hosts code may reach, and what is added to its requests. */
import { isIP } from 'node:net';
import * as z from 'zod';
import { callbackOf, listOf, optionsObject } from '../../core/options.js';

/** A name or an address, and a port. An IPv6 address has no brackets. */
export interface Destination {
  host: string;
  port: number;
}

/** Gives the IP addresses of a name. */
export type Resolver = (name: string) => Promise<string[]>;

const PATTERN = /^(\*\.)?(\[[\da-f:.]+\]|[^\s*:/?#@[\]\\%]+)(?::(\d{1,5}))?$/i;
const USUAL_PORTS = [80, 443];

const hostPattern = z
  .string()
  .refine(
    parsePattern,
    'expected a host such as "api.example.com", "*.example.org" or "10.0.0.5:8080", with no scheme or path',
  );

const listEntry = z.union(
  [
    hostPattern,
    optionsObject({
      /** Written as any other entry is. */
      host: hostPattern,
      /** Whether each request but a plain GET or HEAD must pass `onApproval` first. */
      needsApproval: z.boolean().optional(),
    }),
  ],
  'expected a host such as "api.example.com", or { host, needsApproval }',
);

// A value may be a secret, so no message quotes one.
const headersOfHost = z.record(
  z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, 'expected the name of a header'),
  z
    .string('expected text')
    .trim()
    .regex(/^[\t\x20-\x7e]+$/, 'expected one line of ASCII'),
);

/** Checks the `network` option where it is a list. */
export const networkOptions = optionsObject({
  /** The hosts that code may reach by HTTP and HTTPS. One with no port means ports 80 and 443. */
  allow: listOf(listEntry),
  /** Headers by host, such as a token. They are added outside the sandbox, and code never sees them. */
  headers: z.record(z.string(), headersOfHost).optional(),
  /** Gives the IP addresses of a name. Default: the system's resolver. */
  resolve: callbackOf<Resolver>().optional(),
});

/** The hosts that a sandbox's code may reach. */
export type NetworkOptions = z.input<typeof networkOptions>;

/** An entry of the list, in its long form. */
export interface ListedHost {
  host: string;
  needsApproval: boolean;
}

/** The list's entries, all in their long form. */
export function entriesOf({ allow }: NetworkOptions): ListedHost[] {
  return allow.map((each) =>
    typeof each === 'string'
      ? { host: each, needsApproval: false }
      : { host: each.host, needsApproval: each.needsApproval ?? false },
  );
}

/** What is wrong with the hosts of `headers`, if anything is. */
export function headersProblem(network: NetworkOptions): string | undefined {
  const isListed = (key: string) => {
    const { host = '', ports = [], isWild = false } = parsePattern(key) ?? {};
    const example = isWild ? `any.${host}` : host;
    return entriesOf(network).some(
      (entry) =>
        ports.some((port) => matches(entry.host, { host: example, port })) ||
        (isWild && matches(key, parseExample(entry.host))),
    );
  };
  const stray = Object.keys(network.headers ?? {}).find((key) => !isListed(key));
  return (
    stray &&
    `network.headers has ${JSON.stringify(stray)}, which is no host of network.allow. Write it as it is there, with any port`
  );
}

/** Whether an entry covers a destination. `*.example.org` does not cover example.org itself. */
export function matches(pattern: string, { host, port }: Destination): boolean {
  const parsed = parsePattern(pattern);
  if (!parsed?.ports.includes(port)) return false;
  return parsed.isWild ? !isIP(host) && host.endsWith(`.${parsed.host}`) : host === parsed.host;
}

/** The name in an entry, with any star, if the entry covers this port. */
export function nameOn(pattern: string, port: number): string | undefined {
  const parsed = parsePattern(pattern);
  return parsed?.ports.includes(port) ? (parsed.isWild ? '*.' : '') + parsed.host : undefined;
}

/** Where a URL leads. Its parser has put the host in one form, however that was written. */
export function destinationOf({ hostname, port, protocol }: URL): Destination {
  const host = hostname.replace(/^\[|\]$|\.$/g, '');
  return { host, port: Number(port || (protocol === 'https:' ? 443 : 80)) };
}

/** As in a URL. */
export function formatDestination({ host, port }: Destination): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

function parseExample(pattern: string): Destination {
  const { host = '', ports = [] } = parsePattern(pattern) ?? {};
  return { host, port: ports[0] ?? 0 };
}

function parsePattern(text: string) {
  const [, star, name, port] = PATTERN.exec(text) ?? [];
  if (!name || !URL.canParse(`http://${name}:${port ?? 80}`) || Number(port) === 0)
    return undefined;
  const { host } = destinationOf(new URL(`http://${name}`));
  if (star && isIP(host)) return undefined;
  return { host, isWild: Boolean(star), ports: port ? [Number(port)] : USUAL_PORTS };
}
