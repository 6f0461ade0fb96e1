/** Web servers on loopback, for a sandbox's code to reach. */
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import * as http from 'node:http';
import * as https from 'node:https';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { scratchFolder } from './scratch.js';

export interface Seen {
  method?: string;
  url?: string;
  headers: http.IncomingHttpHeaders;
  body: string;
}

/** With no `answer`, it replies with what it saw. */
export async function startSite(
  answer: (response: http.ServerResponse, seen: Seen) => unknown = (response, seen) =>
    response.end(JSON.stringify(seen)),
  tls?: https.ServerOptions,
) {
  const seen: Seen[] = [];
  const listener: http.RequestListener = async (request, response) => {
    const { method, url, headers } = request;
    const each = { method, url, headers, body: (await buffer(request)).toString('latin1') };
    seen.push(each);
    answer(response, each);
  };
  const server = tls ? https.createServer(tls, listener) : http.createServer(listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());

  const port: number = Object(server.address()).port;
  const host = `127.0.0.1:${port}`;
  return { server, seen, port, host, url: `${tls ? 'https' : 'http'}://${host}` };
}

/** A new authority, and a certificate from it for api.test. */
export function makeCertificates() {
  const cwd = scratchFolder();
  const make = (name: string, subject: string, ...more: string[]) => {
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes'];
    const files = ['-keyout', `${name}.key`, '-out', `${name}.pem`];
    const args = [
      'req',
      '-x509',
      '-days',
      '2',
      '-subj',
      `/CN=${subject}`,
      ...key,
      ...files,
      ...more,
    ];
    execFileSync('openssl', args, { cwd, stdio: 'pipe' });
  };
  make('ca', 'Test CA', '-addext', 'keyUsage=keyCertSign');
  const extensions = ['subjectAltName=DNS:api.test', 'basicConstraints=CA:FALSE'];
  const signed = ['-CA', 'ca.pem', '-CAkey', 'ca.key'];
  make('site', 'api.test', ...signed, ...extensions.flatMap((each) => ['-addext', each]));

  const [key, cert] = ['site.key', 'site.pem'].map((name) => readFileSync(join(cwd, name)));
  return { authority: join(cwd, 'ca.pem'), tls: { key, cert } };
}
