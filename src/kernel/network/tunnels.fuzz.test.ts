import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:http';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { damaged, fuzzRuns } from '../../../test/support/fuzz.js';
import { openTunnels } from './tunnels.js';

/** A kernel's proxy, whose list has one server. That sends back each body as it comes. */
async function startProxy() {
  const hostsAsked: unknown[] = [];
  const server = createServer((request, response) => {
    hostsAsked.push(request.headers.host);
    response.flushHeaders();
    request.pipe(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const host = `127.0.0.1:${Object(server.address()).port}`;
  const tunnels = openTunnels({ allow: [host] });
  onTestFinished(() => {
    tunnels.close();
    server.close().closeAllConnections();
  });

  const sent = new EventEmitter();
  const context = { signal: new AbortController().signal, callId: 'call' };
  const calls: Promise<unknown>[] = [];
  const proxy = tunnels.proxyFor({
    send(message, ...payload) {
      const { id, event } = Object(message);
      setImmediate(() => sent.emit(String(id), event, Buffer.concat(payload)));
    },
    call(_name, input) {
      calls.push(Promise.resolve(tunnels.tool.execute(Object(input), context)));
      return Promise.resolve(calls.at(-1));
    },
  });

  let lastId = 0;
  /** Plays a program and its supervisor. It hangs up once what it has heard `isEnough`. */
  function ask(request: Buffer, step: number, isEnough: (heard: string) => boolean) {
    const id = ++lastId;
    const tell = (event: 'open' | 'data' | 'ack' | 'close', data: Buffer = Buffer.alloc(0)) =>
      proxy.hear({ type: 'tunnel', id, event }, data);
    let [at, heard] = [0, ''];
    const sendMore = () => {
      at += step;
      if (at - step < request.length) tell('data', request.subarray(at - step, at));
    };

    return new Promise<string>((resolve) => {
      sent.on(String(id), (event: string, data: Buffer) => {
        heard += data.toString('latin1');
        if (event === 'close' || event === 'reset' || isEnough(heard)) {
          sent.removeAllListeners(String(id));
          tell('close');
          resolve(heard);
        } else if (event === 'data') tell('ack');
        else sendMore();
      });
      tell('open');
      sendMore();
    });
  }

  async function expectNoConnections(): Promise<void> {
    await Promise.allSettled(calls);
    // The server takes connections in order, so with this one it has taken all the proxy's.
    await fetch(`http://${host}`, { headers: { connection: 'close' } });
    const count = () => new Promise((done) => server.getConnections((_, each) => done(each)));
    await vi.waitFor(async () => expect(await count()).toBe(0), 10_000);
  }
  return { host, hostsAsked, ask, expectNoConnections };
}

/** A POST in each way that a program may send one to a proxy. */
function requestsTo(host: string) {
  const body = fc
    .uint8Array({ minLength: 1 })
    .map((bytes) => Buffer.from(bytes).toString('latin1'));
  return fc.tuple(body, fc.boolean(), fc.boolean()).map(([body, isTunnel, inChunks]) => {
    const start = isTunnel
      ? `CONNECT ${host} HTTP/1.1\r\n\r\nPOST / HTTP/1.1\r\nhost: ${host}`
      : `POST http://${host}/a?b HTTP/1.1\r\nhost: other.test`;
    const rest = inChunks
      ? `transfer-encoding: chunked\r\n\r\n${body.length.toString(16)}\r\n${body}\r\n0\r\n\r\n`
      : `content-length: ${body.length}\r\n\r\n${body}`;
    const bytes = Buffer.from(`${start}\r\nconnection: close\r\n${rest}`, 'latin1');
    return { body, isTunnel, bytes };
  });
}

function bodyOf(reply: string): string {
  let [rest, body] = [reply.replace(/^.*?transfer-encoding: chunked.*?\r\n\r\n/is, ''), ''];
  for (let size = parseInt(rest, 16); size > 0; size = parseInt(rest, 16)) {
    const start = rest.indexOf('\n') + 1;
    body += rest.slice(start, start + size);
    rest = rest.slice(start + size + 2);
  }
  return body;
}

const step = fc.integer({ min: 1, max: 300 });

test('a request reaches its server whole and under its name, however it is cut', async () => {
  const { host, hostsAsked, ask } = await startProxy();
  const property = fc.asyncProperty(requestsTo(host), step, async ({ body, bytes }, size) => {
    expect(bodyOf(await ask(bytes, size, () => false))).toBe(body);
    expect(hostsAsked.splice(0)).toEqual([host]);
  });
  await fc.assert(property, fuzzRuns(50));
});

test('any bytes get an answer or a hang-up, and leave no connection open', async () => {
  const { host, ask, expectNoConnections } = await startProxy();
  const filler = fc.oneof(fc.nat(255), fc.constantFrom(...Buffer.from('\r\n :/@[%0')));
  const sound = requestsTo(host).map(({ bytes }) => [...bytes]);

  const property = fc.asyncProperty(damaged(sound, filler), step, async (bytes, size) => {
    // This ends any head, and begins any body, so the proxy has nothing to wait for.
    const request = Buffer.from([...bytes, ...Buffer.from('x\r\n\r\n'.repeat(2))]);
    const heard = await ask(request, size, (text) => text !== '');
    expect(heard).toMatch(/^$|^HTTP\/1\.1 \d{3} [ -~]*\r\n/);
  });
  await fc.assert(property, fuzzRuns(200));
  await expectNoConnections();
});

test('a program that hangs up before it is connected leaves no connection open', async () => {
  const { host, ask, expectNoConnections } = await startProxy();
  for (const start of [`CONNECT ${host}`, `GET http://${host}/`]) {
    const request = Buffer.from(`${start} HTTP/1.1\r\nhost: ${host}\r\n\r\n`);
    await Promise.all(Array.from({ length: 10 }, () => ask(request, request.length, () => true)));
    await expectNoConnections();
  }
});
