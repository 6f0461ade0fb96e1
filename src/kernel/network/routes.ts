/** Whether code may reach a destination, and the way there: straight, or through the host's proxy. */
import { lookup } from 'node:dns/promises';
import { isIP, type LookupFunction } from 'node:net';
import ipaddr from 'ipaddr.js';
import { getProxyForUrl } from 'proxy-from-env';
import { messageOf } from '../../core/errors.js';
import {
  type Destination,
  entriesOf,
  formatDestination,
  matches,
  type NetworkOptions,
  nameOn,
} from './options.js';

/** A way to a destination that has passed the checks. */
export interface Route extends Destination {
  /** Gives the addresses that were checked, so that a second answer cannot lead elsewhere. */
  lookup: LookupFunction;
  /** Nothing that is sent leaves this machine. */
  isLoopback: boolean;
  proxy: URL | undefined;
}

/** Whether an entry asks for approval of the destination, under this name or by its address. */
export async function asksApproval(
  network: NetworkOptions,
  { host, port }: Destination,
): Promise<boolean> {
  const { resolve = resolveBySystem } = network;
  const guarded = entriesOf(network).flatMap((each) => (each.needsApproval ? each.host : []));
  if (guarded.some((each) => matches(each, { host, port }))) return true;
  if (!isIP(host)) return false;

  // A private name's address has to be listed too, and must be no way round the name.
  for (const pattern of guarded) {
    const name = nameOn(pattern, port);
    if (!name || isIP(name)) continue;
    const addresses = name.startsWith('*') ? [host] : await resolve(name).catch(() => [host]);
    if (addresses.some((each) => ipaddr.process(each).toString() === host)) return true;
  }
  return false;
}

/** Throws what code is told if the destination is not to be reached. */
export async function routeTo(
  network: NetworkOptions,
  destination: Destination,
  scheme: 'http' | 'https',
): Promise<Route> {
  const { host, port } = destination;
  const patterns = entriesOf(network).map((each) => each.host);
  const isListed = (name: string) => patterns.some((each) => matches(each, { host: name, port }));
  const named = formatDestination(destination);
  // Before any lookup, which would itself carry the name out.
  if (!isListed(host)) {
    throw new Error(`${named} may not be reached. These may: ${patterns.join(', ') || 'none'}`);
  }

  const proxy = getProxyForUrl(`${scheme}://${named}`);
  const { resolve = resolveBySystem } = network;
  const found = isIP(host)
    ? [host]
    : await resolve(host).catch((error: unknown) => {
        // Behind a proxy, it is often only the proxy that knows outside names.
        if (proxy) return [];
        throw new Error(`${host} could not be looked up (${messageOf(error)})`);
      });

  // This takes an IPv4 address out of its IPv6 form.
  const parsed = found.map((address) => ipaddr.process(address));
  const allowed = parsed.filter((each) => each.range() === 'unicast' || isListed(each.toString()));
  const refused = parsed.find((each) => !allowed.includes(each));
  // A proxy chooses among the addresses for itself.
  if (refused && (allowed.length === 0 || (proxy && !allowed.every(isLoopback)))) {
    const address = formatDestination({ host: refused.toString(), port });
    throw new Error(
      `${host} leads to ${address}, which is no public address. It may be reached only if network.allow has that address too`,
    );
  }
  if (allowed.length === 0 && !proxy) throw new Error(`${host} has no address`);

  const addresses = allowed.map((each) => ({
    address: each.toString(),
    family: each.kind() === 'ipv4' ? 4 : 6,
  }));
  const isLocal = allowed.length > 0 && allowed.every(isLoopback);
  return {
    ...destination,
    isLoopback: isLocal,
    proxy: proxy && !isLocal ? new URL(proxy) : undefined,
    lookup(_name, { all }, done) {
      const [first = { address: '', family: 0 }] = addresses;
      if (all) done(null, addresses);
      else done(null, first.address, first.family);
    },
  };
}

function isLoopback(address: { range(): string }): boolean {
  return address.range() === 'loopback';
}

async function resolveBySystem(name: string): Promise<string[]> {
  return (await lookup(name, { all: true })).map(({ address }) => address);
}
