/** The door to the listed hosts. It is loaded only for a sandbox that has some. */
import { readFileSync } from 'node:fs';
import { rootCertificates } from 'node:tls';
import type { Door } from '../doors.js';
import { entriesOf, type NetworkOptions } from './options.js';
import { openRequests } from './requests.js';
import { openTunnels } from './tunnels.js';

// Above the ports that Linux hands out by itself.
const PROXY_PORT = 61_080;
const LOOPBACK = ['localhost', '127.0.0.1', '::1'];

/** With `hasOwnLoopback`, programs that code starts get a proxy there. */
export function openNetworkDoor(network: NetworkOptions, hasOwnLoopback: boolean): Door {
  const requests = openRequests(network);
  if (!hasOwnLoopback) return { ...requests, tools: [requests.tool], settings: { network: {} } };

  const tunnels = openTunnels(network);
  const hosts = entriesOf(network).map(({ host }) => host.replace(/:\d+$|[[\]]/g, ''));
  // These lead to servers that the code has started, unless the list means the host's.
  const ownHosts = LOOPBACK.filter((each) => !hosts.includes(each));
  return {
    tools: [requests.tool, tunnels.tool],
    errands: requests.errands,
    settings: {
      network: { proxy: { port: PROXY_PORT, ownHosts, certificates: trustedCertificates() } },
    },
    proxyFor: tunnels.proxyFor,
    close() {
      requests.close();
      tunnels.close();
    },
  };
}

/** Those that Node trusts, for the programs that make their own secure connections. */
function trustedCertificates(): string {
  const { NODE_EXTRA_CA_CERTS: extra } = process.env;
  try {
    // Only its certificates: such a file sometimes holds a key too.
    const text = extra ? readFileSync(extra, 'utf8') : '';
    const added = text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
    return [...rootCertificates, ...added].join('\n');
  } catch {
    // Node has warned of that file, and goes on without it.
    return rootCertificates.join('\n');
  }
}
