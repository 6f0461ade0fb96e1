import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { tool } from '../../src/index.js';
import { python } from '../support/agents.js';
import { AVAILABLE } from '../support/backends.js';
import { ask, browserPages, button, download, linkTo, look, sees } from '../support/chromium.js';
import { CHROMIUM } from '../support/chromium-setting.js';
import { gate } from '../support/gate.js';
import { skipWithout, skipWithoutPypi, useIndex, wheel } from '../support/package-index.js';
import { scriptedServers } from '../support/servers.js';
import { startSite } from '../support/sites.js';

const serverWith = await scriptedServers();
const open = browserPages();
const quoted = JSON.stringify;
const show = (type: string, text: string) =>
  `display({${quoted(type)}: ${quoted(text)}}, raw=True)`;

/** A site that counts every connection, whether or not a request follows. */
async function listeningSite() {
  const site = await startSite();
  const reached: string[] = [];
  site.server.on('connection', () => reached.push('tcp'));
  return { ...site, reached };
}

describe.runIf(CHROMIUM || process.env.CI)('results in the console', () => {
  test('a task with a file goes through an approval to a plot and a table', {
    timeout: 600_000,
  }, async (context) => {
    skipWithout(context, 'the native backend', AVAILABLE.includes('native'));
    await skipWithoutPypi(context);
    const buyForecast = tool({
      name: 'buy_forecast',
      description: 'Buys a forecast of sales.',
      input: z.object({ months: z.int() }),
      needsApproval: true,
      execute: () => [58, 66],
    });
    const replies = [
      python(`import pandas as pd
sales = pd.read_csv("sales.csv", index_col="month")["units"]
forecast = buy_forecast(months=2)
sales["May"], sales["Jun"] = forecast
sales.plot.bar(figsize=(7, 1.7), rot=0, xlabel="", color=["#2457c5"] * 4 + ["#9db6ea"] * 2)`),
      'Sales have grown since February. **June** should be the best month, with 66 units.',
      python(`growth = sales.pct_change().mul(100).round(1)
best = pd.DataFrame({"units": sales, "growth %": growth}).nlargest(2, "growth %")
display(best)`),
      'March grew the most.',
      python(
        'display(pd.DataFrame({"v": ["1.10", None], "x": [12345678.9, -1]}))\ndisplay(pd.DataFrame({"n": range(100_000)}))',
      ),
      'Those are all.',
    ];
    const sandbox = {
      backend: 'native' as const,
      packages: ['pandas', 'matplotlib'],
      onProgress() {},
    };
    const api = await serverWith(replies, { with: { tools: [buyForecast], sandbox } });

    const page = await open(linkTo(api), { viewport: { width: 1280, height: 1010 } });
    await page
      .getByLabel('Task', { exact: true })
      .fill('Plot sales.csv with a two-month forecast.');
    expect(page.url()).not.toContain(api.token);
    const buffer = Buffer.from('month,units\nJan,31\nFeb,28\nMar,44\nApr,52\n');
    await page
      .locator('input[type=file]')
      .setInputFiles({ name: 'sales.csv', mimeType: 'text/csv', buffer });
    await button(page, /Remove sales.csv/).waitFor();
    await look(page, 'task');
    await button(page, 'Run').click();
    await button(page, 'Approve').click({ timeout: 500_000 });
    await sees(page.locator('strong'), 'June');
    await page.waitForFunction('document.querySelector(".picture")?.naturalWidth > 300');

    await ask(page, 'Which months grew the most?');
    await sees(page, 'March grew');
    await sees(page.locator('.panel'), 'DataFrame');
    expect((await download(button(page, 'CSV'))).text).toBe(
      '\ufeff"month","units","growth %"\r\n"Mar",44,57.1\r\n"Apr",52,18.2\r\n',
    );
    await sees(page.locator('.bar'), 'answered');
    await page.getByLabel('Follow-up').hover();
    await page.getByLabel('Follow-up').focus();
    await look(page, 'conversation');

    // Some of its rows are left out, so it is not offered as the data.
    await ask(page, 'Show a long one.');
    await sees(page.frameLocator('iframe').frameLocator('iframe').locator('body'), '100000 rows');
    expect(await button(page, 'CSV').count()).toBe(2);
    expect((await download(button(page, 'CSV').last())).text).toContain(
      '"1.10",12345678.9\r\n,-1\r\n',
    );
    await look(page, 'cut-table');
  });

  test('markup runs no script and loads nothing, wherever it is', async () => {
    const site = await listeningSite();
    const markup = `<img src=${site.url}/a onerror=alert(1)><b id=made>`;
    const name = '<img src=x onerror=alert(1)><b id=made>.png';
    const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="90" height="20" onload="alert(1)">
<script>fetch("${site.url}/b")</script><image href="${site.url}/c"/><rect width="90" height="20" fill="teal"/></svg>`;
    const answer = `# Title\n\n${markup}\n\n<script>alert(1)</script>\n\n![remote](${site.url}/d) [run](javascript:alert(1))
![data](data:image/png;base64,AAAA) [same](//127.0.0.1:${site.port}/e) [file](sandbox:/mnt/data/own.svg)

![own](./own.svg)

| a | b |\n|-|-|\n| ${markup} | \`1\` |`;
    const api = await serverWith([
      `${markup}\n${python(`print(${quoted(markup)})
open(${quoted(name)}, "w").write(${quoted(markup)})
open("own.svg", "w").write(${quoted(svg)})
${show('image/svg+xml', svg)}
${show('text/html', `<table><tr><th>h</th></tr><tr><td>&lt;b id=made&gt;</td></tr></table>`)}
final_answer(${quoted(answer)})`)}`,
      python(`final_answer([{${quoted(markup)}: ${quoted(markup)}}])`),
    ]);
    const page = await open(linkTo(api));
    const dialogs: string[] = [];
    page.on('dialog', (dialog) => void dialogs.push(dialog.message()));
    await ask(page, markup);
    await sees(page, 'cannot be shown');
    await page.getByRole('img', { name: 'own.svg' }).waitFor();
    expect((await download(button(page.locator('.answer'), 'file'))).text).toBe(svg);
    expect(
      await page
        .locator('.answer a')
        .evaluateAll((all) => all.map((a) => a.getAttribute('href')?.slice(0, 5))),
    ).not.toContainEqual(expect.not.stringMatching('^http:'));
    await ask(page, 'Again.');
    await sees(page.getByRole('cell').last(), markup);
    await page.getByText('Code, in 1 step').first().click();
    await sees(page.locator('.output'), markup);
    await look(page, 'markup');

    const pictures = await page
      .locator('main img')
      .evaluateAll((all) => all.map((img) => img.getAttribute('src')?.slice(0, 18)));
    expect(pictures).toEqual(Array(3).fill('data:image/svg+xml'));
    expect([await page.locator('#made, main script').count(), dialogs, site.reached]).toEqual([
      0,
      [],
      [],
    ]);
  });

  test('a page is interactive in its frame, with no network and no way out', async () => {
    const site = await listeningSite();
    const stun = createSocket('udp4').on('message', () => site.reached.push('udp'));
    await once(stun.bind(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void stun.close());
    const html = `<link rel=preconnect href=${site.url}><link rel=stylesheet href=${site.url}/a><img alt="" src=${site.url}/b>
<iframe title=x hidden src=${site.url}/c></iframe><form action=${site.url}/d></form>
<button onclick="this.textContent = 'pressed'">Press</button> <a href=${site.url}/e>Leave</a> <p id=out></p>
<script>
const tries = [
  () => fetch('${site.url}/f'), () => top.sessionStorage.length, () => parent.document.title,
  () => { top.location = '${site.url}/g' }, () => open('${site.url}/h').focus(), () => document.cookie,
  () => new Promise((_, fail) => { new WebSocket('ws://${site.host}').onerror = fail }),
];
async function call() {
  const peer = new RTCPeerConnection({ iceServers: [{ urls: 'stun:127.0.0.1:${stun.address().port}' }] });
  peer.createDataChannel('x');
  await peer.setLocalDescription();
}
Promise.allSettled([call(), ...tries.map(async (each) => each())]).then((all) => {
  document.forms[0].submit();
  out.textContent = 'got through: ' + all.slice(1).filter(({ status }) => status === 'fulfilled').length;
});
</script>`;
    const api = await serverWith([python(`${show('text/html', html)}\nfinal_answer("Shown.")`)]);
    const page = await open(linkTo(api));
    await ask(page, 'Show a page.');
    const inner = page.frameLocator('iframe').frameLocator('iframe');
    await inner.getByRole('button').click();
    await sees(inner.locator('body'), 'pressed');
    await sees(inner.locator('body'), 'got through: 0');
    await look(page, 'frame');
    await inner.getByRole('link').click();
    await inner.getByRole('link', { name: 'Leave' }).waitFor({ state: 'detached' });
    expect(site.seen).toEqual([]);
    // An older one may connect before it finds that it must not ask for anything.
    const version = Number.parseInt(page.context().browser()?.version() ?? '', 10);
    if (version >= 156) expect(site.reached).toEqual([]);
  });

  test('displays appear in order, among what was printed', async () => {
    const svg = '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="20"/>';
    const steps = [
      'print("before")',
      show('image/svg+xml', svg),
      'print("between")',
      show('text/html', '<canvas></canvas>'),
      show('text/markdown', '*last*'),
      'print("after")',
    ];
    const page = await open(linkTo(await serverWith([python(steps.join('\n')), 'Done.'])));
    await ask(page, 'Show things.');
    await sees(page, 'Done.');
    const order = (within: string) =>
      page
        .locator(within)
        .locator('img, iframe, em, .output')
        .evaluateAll((all) => all.map((each) => each.textContent || each.localName));
    await expect.poll(() => order('.turn')).toEqual(['img', 'iframe', 'last']);
    await page.getByText('Code, in 1 step').click();
    await expect
      .poll(() => order('.work'))
      .toEqual(['before', 'img', 'between', 'iframe', 'last', 'after']);
  });

  test("an answer shows once, and may show an earlier turn's picture", async () => {
    const svg = '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="20"/>';
    const again = 'Here it is again: ![chart](c.svg)';
    const replies = [
      python(`open("c.svg", "w").write(${quoted(svg)})\nfinal_answer(["**One**\\nline", "Two"])`),
      again,
      again,
    ];
    const page = await open(linkTo(await serverWith(replies)));
    await ask(page, 'Draw.');
    await sees(page.locator('.answer li strong'), 'One');
    await ask(page, 'Again.');
    await page.locator('.answer').getByRole('img', { name: 'c.svg' }).waitFor();
    expect(await page.getByText('Here it is again').count()).toBe(1);
  });

  test('records are a table that sorts, turns its pages and downloads whole', async () => {
    const code = `odd = [{"name": "=1+1\\n2", "n": 2**70}, {"name": 'Zoë, "Z"', "n": -5, "more": [1]}, {"name": "007", "n": None}]
final_answer({"title": "__init__.py", "rows": odd + [{"name": f"item {n}", "n": n} for n in range(100_000 - 3)]})`;
    const page = await open(linkTo(await serverWith([python(code)])));
    await ask(page, 'List them.');
    await sees(page, '1–15 of 100,000 rows');
    await sees(page, '__init__.py');
    const column = (index: number) => page.locator(`td:nth-child(${index})`).allTextContents();

    await button(page, 'n').click();
    await expect.poll(async () => (await column(2)).slice(0, 4)).toEqual(['-5', '0', '1', '2']);
    await button(page, 'n').click();
    await expect
      .poll(async () => (await column(2)).slice(0, 2))
      .toEqual(['1180591620717411303424', '99996']);
    await look(page, 'table');
    await button(page, 'Last page').click();
    await expect.poll(async () => (await column(1)).slice(-2)).toEqual(['Zoë, "Z"', '007']);

    const lines = (await download(button(page, 'CSV'))).text.trimEnd().split('\r\n');
    expect(lines).toHaveLength(100_001);
    expect([...lines.slice(0, 2), ...lines.slice(-2)]).toEqual([
      '\ufeff"name","n","more"',
      `"'=1+1\n2",1180591620717411303424,`,
      '"Zoë, ""Z""",-5,"[1]"',
      '"007",,',
    ]);
  });

  test('installs and downloads show their progress', { timeout: 240_000 }, async (context) => {
    skipWithout(context, 'the native backend', AVAILABLE.includes('native'));
    const [first, second, rest] = [gate(), gate(), gate()];
    const waits = [first, second];
    await useIndex([wheel('early', '1.0'), wheel('late', '1.0')], {
      beforeFile: () => waits[0]?.opened,
    });
    const site = await startSite(async (response) => {
      response.writeHead(200, { 'content-length': 8_000_000 }).write(Buffer.alloc(4_000_000));
      await rest.opened;
      response.end(Buffer.alloc(4_000_000));
    });
    const code = `install_packages("late")
from urllib.request import urlopen
final_answer(len(urlopen("${site.url}").read()))`;
    const sandbox = {
      backend: 'native' as const,
      packages: ['early'],
      installs: true as const,
      network: { allow: [site.host] },
      onProgress() {},
    };
    const reply = () => waits.shift() && python(code);
    const page = await open(linkTo(await serverWith([reply], { with: { sandbox } })));

    await ask(page, 'Fetch it.');
    await page.getByRole('progressbar', { name: /Installing early/ }).waitFor();
    first.open();
    await page.getByRole('progressbar', { name: /Installing late/ }).waitFor();
    second.open();
    await sees(page, '4.0 MB of 8.0 MB');
    expect(await page.getByRole('progressbar').evaluate((bar) => Object(bar).position)).toBe(0.5);
    await look(page, 'progress');
    rest.open();
    await sees(page, /^8000000$/);
    expect(await page.getByRole('progressbar').count()).toBe(0);
  });
});
