import assert from 'node:assert/strict';
import { EventEmitter, once } from 'node:events';

const CHART = `import csv
import matplotlib.pyplot as plt

rows = list(csv.DictReader(open("sales.csv")))
total = sum(int(row["amount"]) for row in rows)
plt.figure(figsize=(6, 2.5))
plt.bar([row["month"] for row in rows], [int(row["amount"]) for row in rows])
plt.show()
print("total", total)`;

/**
 * Uses the example as a person would: uploads a CSV, reloads in mid-run, approves, and stops a run.
 * @param {import('playwright-core').Browser} browser
 * @param {{ url: string, script: import('./scripted-model.js').Reply[], screenshot?: string }} app
 */
export async function visit(browser, { url, script, screenshot }) {
  const page = await browser.newPage({ viewport: { width: 900, height: 1200 } });
  // This only ends a hang. The first message may wait for matplotlib to be installed.
  page.setDefaultTimeout(240_000);
  /** @type {Error[]} */
  const errors = [];
  page.on('pageerror', (error) => errors.push(error));

  /** @param {string} name */
  const button = (name) => page.getByRole('button', { name, exact: true });
  /** @param {string} text */
  async function see(text) {
    const alert = page.locator('p[role=alert]');
    await page.getByText(text, { exact: true }).or(alert).first().waitFor();
    assert.deepEqual(await alert.allTextContents(), []);
    assert.equal(await page.getByText(text, { exact: true }).count(), 1, `"${text}" is there once`);
  }
  /** @param {string} text */
  async function say(text) {
    await page.getByLabel('Message').fill(text);
    await button('Send').click();
  }
  async function seeChart() {
    const chart = page.getByRole('img', { name: 'figure-1.png' });
    await chart.evaluate((/** @type {HTMLImageElement} */ image) => image.decode());
  }

  const cues = new EventEmitter();
  script.push(
    { text: 'I will chart it.', code: CHART },
    {
      text: 'Now the email.',
      until: once(cues, 'reloaded'),
      code: 'send_report(to="ann@example.com", text=f"The total is {total}.")',
    },
    { text: 'Sales came to <b>690</b>, and Ann has the report.' },
    { text: 'This takes a while.', code: 'import time\nprint("still", total)\ntime.sleep(600)' },
  );

  await page.goto(url);
  await page.getByLabel('CSV file').setInputFiles('examples/next-chat/sales.csv');
  await say('Chart this, and email the total to Ann.');
  await see('Now the email.');

  await page.reload();
  await see('Now the email.');
  await see('total 690');
  await seeChart();
  cues.emit('reloaded');

  await see('Approve');
  await page.reload();
  await see('Approve');
  await seeChart();
  if (screenshot) await page.screenshot({ path: screenshot, fullPage: true });
  await button('Approve').click();
  await see('Sales came to <b>690</b>, and Ann has the report.');
  await see('Done.');

  await say('Think it over.');
  await see('still 690');
  await button('Stop').click();
  await see('Stopped.');

  await page.reload();
  for (const text of ['Stopped.', 'Done.', 'total 690', 'sales.csv']) await see(text);
  await seeChart();

  const stranger = await browser.newPage();
  await stranger.goto(page.url());
  await stranger.getByLabel('Message').waitFor();
  assert.equal(await stranger.locator('article').count(), 0, 'another user sees none of it');
  const chartUrl = new URL(String(await page.getByRole('img').getAttribute('src')), url);
  assert.equal((await stranger.request.get(chartUrl.href)).status(), 404);

  assert.deepEqual([errors, script], [[], []]);
  await Promise.all([page.close(), stranger.close()]);
}
