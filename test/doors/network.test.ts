import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import type { ServerResponse } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { findInterpreter } from '../../src/backends/cpython/interpreter.js';
import { installNative } from '../../src/backends/packages/install.js';
import { createSandbox, type KernelOptions, type SandboxOptions } from '../../src/index.js';
import { AVAILABLE, answerOf, optionsFor } from '../support/backends.js';
import { skipWithoutPypi } from '../support/package-index.js';
import { startScript } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { makeCertificates, startSite } from '../support/sites.js';

const TOKEN = 'stand-in-token-5821';
const GET = `import json, urllib.request
def get(url, data=None, timeout=20, **more):
    try: return urllib.request.urlopen(urllib.request.Request(url, data, **more), timeout=timeout).read().decode()
    except OSError as error: return f"{type(error).__name__}: {error}"
`;

/** Its replies have no length. `/late` is reset once `/reset` is asked for, and `/soon` at once. */
function startSiteWithNoLengths() {
  let late: ServerResponse['socket'];
  return startSite((response, { url }) => {
    const { socket } = response;
    if (url === '/reset') late?.resetAndDestroy();
    socket?.write(`HTTP/1.0 200 OK\r\n\r\n${url === '/late' ? 'x'.repeat(300_000) : 'all'}`);
    if (url === '/late') late = socket;
    else if (url === '/soon') socket?.resetAndDestroy();
    else socket?.end();
  });
}

describe.for(AVAILABLE.filter((each) => each !== 'local'))('listed hosts on %s', (backend) => {
  async function open(options: SandboxOptions, kernelOptions?: KernelOptions) {
    const sandbox = await createSandbox({ ...optionsFor(backend), ...options, onProgress() {} });
    onTestFinished(() => sandbox.close());
    const kernel = await sandbox.open(kernelOptions);
    await kernel.run(GET);
    const give = async (expression: string) =>
      Object(await answerOf(kernel, `final_answer(${expression})`));
    return { kernel, give };
  }

  test('only listed hosts are reached, and a refusal names them', async () => {
    const other = await startSite();
    const site = await startSite((response, seen) =>
      seen.url === '/away'
        ? response.writeHead(302, { location: other.url }).end()
        : response.end(JSON.stringify(seen)),
    );
    const resolve = vi.fn(async () => ['127.0.0.1']);
    const allow = [site.host, `api.test:${site.port}`, `inner.test:${other.port}`];
    const { give } = await open({ network: { allow, resolve } });

    const request = `get("http://api.test:${site.port}/a?b=%C3%A9", b"\\xff\\0", method="PUT", headers={"Host": "other.test"})`;
    expect(await give(`json.loads(${request})`)).toMatchObject({
      ...{ method: 'PUT', url: '/a?b=%C3%A9', body: '\xff\0' },
      headers: { host: `api.test:${site.port}` },
    });
    expect(await give(`json.loads(get("${site.url}", iter([b"a", b"bc"])))`)).toMatchObject({
      body: 'abc',
    });

    const urls = [
      other.url,
      `${site.url}/away`,
      'https://unlisted.test',
      `http://inner.test:${other.port}`,
    ];
    const refusal = expect.stringContaining(`may not be reached. These may: ${allow.join(', ')}`);
    expect(await give(`[*map(get, ${JSON.stringify(urls)})]`)).toEqual([
      ...[refusal, refusal, refusal],
      expect.stringMatching(/^URLError: .*inner.test leads to 127.0.0.1:\d+, which is no public/),
    ]);
    expect(other.seen).toEqual([]);
    expect(resolve.mock.calls.flat()).toEqual(['api.test', 'inner.test']);
  });

  test('a failed request that is caught prints nothing', async () => {
    const site = await startSite((response) => response.destroy());
    const { kernel } = await open({ network: { allow: [site.host] } });

    const cell = await kernel.run(`import gc\nreply = get("${site.url}")\ngc.collect()\nreply`);
    expect(cell).toMatchObject({ value: expect.stringContaining('URLError'), stderr: '' });
  });

  test('a reply that is left unread is closed with its kernel', async () => {
    const onClose = vi.fn();
    const site = await startSite((response) =>
      response.on('close', onClose).write('x'.repeat(300_000)),
    );
    const { kernel } = await open({ network: { allow: [site.host] } });

    await kernel.run(`reply = urllib.request.urlopen("${site.url}")`);
    expect(onClose).not.toHaveBeenCalled();
    await kernel.close();
    await vi.waitFor(() => expect(onClose).toHaveBeenCalled(), 20_000);
  });

  test('a secret goes to its own host alone, and is masked wherever it comes back', async () => {
    const filler = 'x'.repeat(300_000);
    const site = await startSite((response, { url, headers: { authorization = '' } }) => {
      response.writeHead(200, authorization, {
        'x-echo': authorization,
        ...(url === '/gzip' && { 'content-encoding': 'gzip' }),
      });
      if (url === '/gzip') return response.end(gzipSync(authorization));
      response.write(filler + authorization.slice(0, 12));
      return setTimeout(() => response.end(authorization.slice(12)), 50);
    });
    const other = await startSite();
    const headers = { [site.host]: { Authorization: `Bearer ${TOKEN}` } };
    const { give } = await open({ network: { allow: [site.host, other.host], headers } });

    const stars = '*'.repeat(TOKEN.length + 7);
    const own = '{"authorization": "mine", "range": "bytes=0-3"}';
    expect(
      await give(`[get("${site.url}", headers=${own})[300_000:], get("${site.url}/gzip"),
        (reply := urllib.request.urlopen("${site.url}")).reason, reply.headers["x-echo"],
        json.loads(get("${other.url}"))["headers"].get("authorization"), get("${site.url}", method="TRACE")]`),
    ).toEqual([
      stars,
      stars,
      stars,
      stars,
      null,
      expect.stringContaining('TRACE requests are not made'),
    ]);
    expect(site.seen[0]?.headers).toMatchObject({ authorization: `Bearer ${TOKEN}` });
    expect(site.seen[0]?.headers.range).toBeUndefined();
  });

  test('a long reply is streamed whole, and one that breaks off or stalls is an error', async () => {
    const data = randomBytes(5 << 20);
    const site = await startSite((response, { url }) => {
      if (url === '/whole') response.end(data);
      if (url === '/cut') response.write(data, () => response.destroy());
    });
    const { kernel, give } = await open({ network: { allow: [site.host] } });

    await kernel.run(
      `import hashlib\nreply = urllib.request.urlopen("${site.url}/whole")\nstart = reply.read(9)`,
    );
    expect(String(await give('hashlib.sha256(start + reply.read()).hexdigest()'))).toBe(
      createHash('sha256').update(data).digest('hex'),
    );
    expect(await give(`[get("${site.url}/cut"), get("${site.url}/never", timeout=0.1)]`)).toEqual([
      expect.stringMatching(/^ConnectionError: The reply broke off/),
      expect.stringMatching(/^TimeoutError: .*timed out after 100 ms/),
    ]);

    // The undone cell took a part that the reply's reader no longer knows of.
    await kernel.run(`reply = urllib.request.urlopen("${site.url}/whole")`);
    await kernel.run('reply.read(3 << 20)\nwhile True: pass', { timeoutMs: 500 });
    expect((await kernel.run('reply.read()')).error?.message).toMatch(
      /no longer there|not defined/,
    );
  });

  test('a reply with no length is whole if it is closed, and an error if it is reset', async () => {
    const site = await startSiteWithNoLengths();
    const { kernel, give } = await open({ network: { allow: [site.host] } });

    await kernel.run(`reply = urllib.request.urlopen("${site.url}/late")\nreply.read(300_000)`);
    expect(await give(`[get("${site.url}/reset"), get("${site.url}/soon")]`)).toEqual([
      'all',
      expect.stringMatching(/Error: .*reset/i),
    ]);
    expect((await kernel.run('reply.read()')).error?.message).toMatch(/The reply broke off/);
  });

  test('long replies that are read ahead stay apart and whole, from cell to cell', async () => {
    const bodies = [randomBytes(24 << 20), randomBytes(24 << 20)];
    const site = await startSite((response, { url = '' }) => response.end(bodies[Number(url[1])]));
    const headers = { [site.host]: { authorization: 'Bearer stand-in-token' } };
    const { kernel, give } = await open({ network: { allow: [site.host], headers } });

    await kernel.run(`import hashlib
pairs = [(hashlib.sha256(), urllib.request.urlopen(f"${site.url}/{n}")) for n in (0, 1)]
def read(size): return [sum_.update(reply.read(size)) or sum_.hexdigest() for sum_, reply in pairs]`);
    for (const size of [300_000, 5_000_000, 1, 6_000_000]) await give(`read(${size})`);
    expect(await give('read(None)')).toEqual(
      bodies.map((data) => createHash('sha256').update(data).digest('hex')),
    );
  });

  test('a host may need approval for all but plain reads', async () => {
    const site = await startSite((response) => response.end('done'));
    const onApproval = vi.fn(({ input }) => ({ approved: input.body === 'yes', reason: 'no' }));
    const network = { allow: [{ host: site.host, needsApproval: true }] };
    const { give } = await open({ network }, { onApproval });

    const denied = expect.stringMatching(/was denied: no/);
    const disguised = `get("${site.url}", headers={"X-HTTP-Method-Override": "DELETE"})`;
    expect(
      await give(
        `[get("${site.url}"), get("${site.url}", b"yes"), get("${site.url}", b"nay"), ${disguised}]`,
      ),
    ).toEqual(['done', 'done', denied, denied]);
    expect(site.seen.map(({ method }) => method)).toEqual(['GET', 'POST']);
    expect(onApproval.mock.calls[0]?.[0]).toMatchObject({
      tool: 'http_request',
      input: { method: 'POST', url: expect.stringContaining(site.url) },
    });
  });

  test('requests, httpx and pandas work', { timeout: 600_000 }, async (context) => {
    await skipWithoutPypi(context);
    const site = await startSite((response, seen) =>
      response
        .setHeader('set-cookie', ['a=1', 'b=2'])
        .end(seen.url === '/a.csv' ? 'n\n1\n2\n' : JSON.stringify(seen)),
    );
    // No pandas can be had for wasm here, and the test image has no C++ library for it.
    const hasPandas = backend === 'native' || backend === 'landlock';
    const packages = ['requests', 'httpx', ...(hasPandas ? ['pandas'] : [])];
    const inImage = async () => {
      const python = await findInterpreter('/usr/bin/python3');
      const { folder } = await installNative(packages, python, { onProgress() {} });
      return {
        mounts: [{ source: folder, target: '/mnt/site' }],
        env: { PYTHONPATH: '/mnt/site' },
      };
    };
    const given = backend === 'docker' ? await inImage() : { packages };
    const { kernel } = await open({ ...given, network: { allow: [site.host] } });

    const cell = await kernel.run(`import asyncio, httpx, warnings
# The test image lacks a C library that one of its helpers needs.
warnings.filterwarnings("ignore", "Unable to find acceptable character")
import requests
session = requests.Session()
session.get("${site.url}")
seen = [session.post("${site.url}", json=[1]).json(), httpx.post("${site.url}", content="é").json()]
async with httpx.AsyncClient() as client:
    seen += [each.json() for each in await asyncio.gather(*(client.get(f"${site.url}/{n}") for n in range(2)))]
for module, kind in ((requests, requests.ConnectionError), (httpx, httpx.ConnectError)):
    try: module.get("https://unlisted.test")
    except kind as error: seen.append(str(error))
${hasPandas ? `assert __import__("pandas").read_csv("${site.url}/a.csv").n.sum() == 3` : ''}
final_answer(seen)`);
    expect([cell.error?.traceback, cell.stderr]).toEqual([undefined, '']);
    expect(cell.answer?.value).toMatchObject([
      { body: '[1]', headers: { cookie: 'a=1; b=2' } },
      { body: 'Ã©' },
      ...[{ url: '/0' }, { url: '/1' }],
      ...Array(2).fill(expect.stringContaining('These may')),
    ]);
  });

  test('listing its address is no way round the approval that a name needs', async () => {
    const site = await startSite();
    const allow = [{ host: `api.test:${site.port}`, needsApproval: true }, site.host];
    const { give } = await open({ network: { allow, resolve: async () => ['127.0.0.1'] } });
    expect(String(await give(`get("${site.url}", b"pay")`))).toContain('was denied');
    expect(site.seen).toEqual([]);
  });

  test('odd replies are read or refused at once, and none hides a secret', async () => {
    const site = await startSite((response, { url }) => {
      if (url === '/label') response.setHeader('content-encoding', 'UTF-8').end('plain');
      if (url === '/empty') response.setHeader('content-encoding', 'gzip').end();
      if (url === '/large') response.setHeader('x-large', 'x'.repeat(40_000)).end('large');
      if (url === '/framed')
        response.setHeader('transfer-encoding', 'gzip, chunked').end(gzipSync(TOKEN));
      if (url === '/upgrade')
        response.writeHead(101, { connection: 'upgrade', upgrade: 'other' }).end();
    });
    const headers = { [site.host]: { key: TOKEN } };
    const { give } = await open({ network: { allow: [site.host], headers } });
    const paths = JSON.stringify(['label', 'empty', 'large', 'framed', 'upgrade']);
    expect(await give(`[get("${site.url}/" + path) for path in ${paths}]`)).toEqual([
      ...['plain', '', 'large'],
      expect.stringContaining('transfer encoding'),
      expect.stringContaining('closed with no reply'),
    ]);
  });

  test('requests reads a stream as it comes, and saving does not spoil it', {
    timeout: 600_000,
  }, async (context) => {
    context.skip(backend === 'docker', 'the test image has no requests');
    await skipWithoutPypi(context);
    let stream: ServerResponse | undefined;
    const site = await startSite((response, { url }) => {
      if (url === '/more') return response.end(() => stream?.end('two\n'));
      stream = response;
      return response.write('one\n');
    });
    const { kernel, give } = await open({
      packages: ['requests'],
      network: { allow: [site.host] },
    });
    await kernel.run(
      `import requests\nreply = requests.get("${site.url}", stream=True)\nlines = reply.iter_lines()`,
    );
    expect((await kernel.snapshot()).dropped.map(({ name }) => name)).toContain('reply');
    const read = `[next(lines).decode(), get("${site.url}/more"), *map(bytes.decode, lines)]`;
    expect(await give(read)).toEqual(['one', '', 'two']);
  });

  const withProxy = test.runIf(backend === 'native' || backend === 'docker');

  withProxy(
    "a program's connection passes a tunnel, which has no secret and no approval",
    async () => {
      const data = 'abc'.repeat(1_000_000);
      const [site, guarded, other] = [await startSite(), await startSite(), await startSite()];
      const allow = [site.host, { host: guarded.host, needsApproval: true }];
      const { kernel } = await open({
        network: { allow, headers: { [site.host]: { key: TOKEN } } },
      });

      await kernel.writeFile('data', data);
      await kernel.writeFile(
        'fetch.py',
        `${GET}\nprint(len(json.loads(get("${site.url}", open("data", "rb").read()))["body"]))\nprint(get("${guarded.url}"))\nprint(get("${other.url}"))`,
      );
      const onToolCall = vi.fn();
      const { stdout, stderr } = await kernel.run('python3 fetch.py', {
        language: 'bash',
        onToolCall,
      });
      expect([stderr, ...stdout.trim().split('\n')]).toEqual([
        expect.stringMatching(/needs approval.*These may/s),
        String(data.length),
        expect.stringMatching(/403: .*needs approval/),
        expect.stringMatching(/403: .*These may/),
      ]);
      expect([site.seen[0]?.headers.key, guarded.seen, other.seen]).toEqual([undefined, [], []]);
      expect(onToolCall.mock.calls[0]?.[0]).toMatchObject({
        tool: 'http_tunnel',
        input: { port: site.port },
      });
    },
  );

  withProxy('a tunnel gives every byte before it closes, and an error if it breaks', async () => {
    const site = await startSite((response, { url }) => {
      const { socket } = response;
      if (url === '/cut') socket?.resetAndDestroy();
      else socket?.end(Buffer.alloc(8 << 20));
    });
    const { kernel } = await open({ network: { allow: [site.host] } });
    const code = `import socket, time
def read(path):
    with socket.create_connection(("127.0.0.1", 61080)) as tunnel, tunnel.makefile("rb") as file:
        tunnel.sendall(b"CONNECT ${site.host} HTTP/1.1\\r\\n\\r\\n")
        file.readline(), file.readline()
        tunnel.sendall(b"GET %s HTTP/1.1\\r\\nhost: a\\r\\n\\r\\n" % path)
        time.sleep(0.2)
        try: return len(file.read())
        except ConnectionResetError: return "reset"
final_answer([read(b"/"), read(b"/"), read(b"/cut")])`;
    expect(await answerOf(kernel, code)).toEqual([8 << 20, 8 << 20, 'reset']);
  });

  withProxy('the proxy passes on the reset of a reply that has no length', async () => {
    const site = await startSiteWithNoLengths();
    const { kernel } = await open({ network: { allow: [site.host] } });
    const code = `import socket
def ask(path):
    proxy = socket.create_connection(("127.0.0.1", 61080))
    proxy.sendall(b"GET ${site.url}%s HTTP/1.0\\r\\n\\r\\n" % path)
    return proxy.makefile("rb")
def end_of(reply):
    try: return reply.read()[-3:].decode()
    except ConnectionResetError: return "reset"
late = ask(b"/late")
late.read(300_000)
final_answer([end_of(ask(b"/reset")), end_of(late), end_of(ask(b"/soon"))])`;
    expect(await answerOf(kernel, code)).toEqual(['all', 'reset', 'reset']);
  });

  withProxy('a server that the code starts is its own', async () => {
    const { kernel, give } = await open({ network: { allow: ['api.test'] } });
    await kernel.run(`import http.server, threading
open("page", "w").write("own")
server = http.server.HTTPServer(("127.0.0.1", 8000), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()`);
    expect(String(await give('get("http://localhost:8000/page")'))).toBe('own');
  });
});

describe.runIf(AVAILABLE.includes('native'))('over HTTPS', () => {
  /** In a process of its own, as Node reads its authorities once. */
  async function runWith(env: Record<string, string>, network: string, ...cells: string[]) {
    const { stdout, stderr } = await startScript(
      `const kernel = await (await api.createSandbox({ jail: 'namespaces', network: ${network} })).open();
      const results = [];
      for (const code of ${JSON.stringify([GET, ...cells])}) {
        const cell = await kernel.run(code, { language: code.startsWith('#!') ? 'bash' : 'python' });
        results.push(cell.answer?.value ?? cell.stdout + cell.stderr);
      }
      console.log(JSON.stringify(results.slice(1)));`,
      { env },
    ).finished;
    expect(stderr).toBe('');
    return JSON.parse(stdout);
  }

  test("the host's authorities decide, for requests, curl and git", async () => {
    const { authority, tls } = makeCertificates();
    const repository = scratchFolder();
    const commit = '-c user.name=A -c user.email=a@a.test commit -q --allow-empty -m First';
    for (const words of ['init -q', commit, 'update-server-info']) {
      execFileSync('git', words.split(' '), { cwd: repository });
    }
    const site = await startSite((response, { url = '', headers }) => {
      const path = join(repository, '.git', url.replace(/^\/repo|\?.*/g, ''));
      if (!url.startsWith('/repo')) response.end(headers.key ? 'with key' : 'no key');
      else if (existsSync(path)) createReadStream(path).pipe(response);
      else response.writeHead(404).end();
    }, tls);

    const [named, misnamed] = [`api.test:${site.port}`, `other.test:${site.port}`];
    const options = { allow: [named, misnamed, site.host], headers: { [named]: { key: TOKEN } } };
    const network = `{ ...${JSON.stringify(options)}, resolve: async () => ['127.0.0.1'] }`;
    const fetch = (host: string) => `final_answer(get("https://${host}"))`;
    const programs = `#!/bin/sh\ncurl -sS https://${named}\ngit clone -q https://${named}/repo && git -C repo log --format=' %s'`;

    expect(
      await runWith(
        { NODE_EXTRA_CA_CERTS: authority },
        network,
        fetch(named),
        fetch(misnamed),
        programs,
      ),
    ).toEqual(['with key', expect.stringMatching(/does not match certificate/), 'no key First\n']);
    expect(await runWith({}, network, fetch(named))).toEqual([
      expect.stringMatching(/unable to verify/),
    ]);
  });

  test("the host's proxy is used, and is sent no secret in clear", async () => {
    const { authority, tls } = makeCertificates();
    const site = await startSite(
      (response, { headers }) => response.end(headers.key ? 'with key' : 'no key'),
      tls,
    );
    const proxy = await startSite((response, { url }) => response.end(`proxied ${url}`));
    const tunnels: unknown[] = [];
    proxy.server.on('connect', ({ url, headers }, client) => {
      tunnels.push([url, headers['proxy-authorization']]);
      const onward = connect(site.port, '127.0.0.1', () => client.write('HTTP/1.1 200 OK\r\n\r\n'));
      for (const each of [client, onward]) each.on('error', () => {});
      client.pipe(onward).pipe(client);
    });

    const address = `http://ada:pass%40word@${proxy.host}`;
    const env = { NODE_EXTRA_CA_CERTS: authority, https_proxy: address, http_proxy: address };
    const network = `{ allow: ['api.test'], headers: { 'api.test': { key: '${TOKEN}' } }, resolve: async () => { throw new Error('unknown') } }`;
    const cells = [
      'final_answer([get("https://api.test"), get("http://api.test/a")])',
      '#!/bin/sh\ncurl -sS https://api.test; env | grep -c ada',
    ];
    expect(await runWith(env, network, ...cells)).toEqual([
      ['with key', 'proxied http://api.test/a'],
      'no key0\n',
    ]);
    expect(tunnels).toEqual(Array(2).fill(['api.test:443', `Basic ${btoa('ada:pass@word')}`]));
    expect(proxy.seen[0]?.headers.key).toBeUndefined();
  });
});
