import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { type BrowserContextOptions, chromium, type Locator, type Page } from 'playwright-core';
import { afterAll, expect, onTestFinished } from 'vitest';
import { CHROMIUM } from './chromium-setting.js';

const AXE = readFileSync(createRequire(import.meta.url).resolve('axe-core/axe.min.js'), 'utf8');

export const NARROW = { viewport: { width: 360, height: 740 }, colorScheme: 'dark' } as const;

/** The address of a server's console, with its token. */
export const linkTo = ({ url, token }: { url: string; token: string }) => `${url}/#token=${token}`;

export const button = (within: Page | Locator, name: string | RegExp) =>
  within.getByRole('button', { name, exact: true });
export const link = (page: Page, name: string) => page.getByRole('link', { name }).last();
export const sees = (within: Page | Locator, text: string | RegExp) =>
  within.getByText(text).first().waitFor();

/** Sends a message, from the first page or in a conversation. */
export async function ask(page: Page, text: string): Promise<void> {
  await page.getByLabel(/^(Task|Follow-up)$/).fill(text);
  await button(page, 'Run').click();
}

/** What a click on this has the browser save. */
export async function download(target: Locator): Promise<{ name: string; text: string }> {
  const downloading = target.page().waitForEvent('download');
  await target.click();
  const saved = await downloading;
  return { name: saved.suggestedFilename(), text: readFileSync(await saved.path(), 'utf8') };
}

/** Gives an opener of pages, which share one browser. A page's uncaught error fails its test. */
export function browserPages() {
  let launched: ReturnType<typeof chromium.launch> | undefined;
  afterAll(async () => (await launched)?.close());

  return async (url: string, options: BrowserContextOptions = {}) => {
    launched ??= chromium.launch({
      executablePath: CHROMIUM ?? 'chromium',
      args: ['--disable-quic'],
    });
    const context = await (await launched).newContext({
      viewport: { width: 1280, height: 900 },
      // With no GPU, a pulsing dot keeps a core busy.
      reducedMotion: 'reduce',
      ...options,
    });
    const page = await context.newPage();
    const errors: string[] = [];
    page.on('pageerror', (error) => errors.push(error.message));
    // The policy is the second line of defence, so the console's own script never meets it.
    page.on('console', (line) => {
      const isOwn = line.location().url.endsWith('/app.js');
      if (isOwn && /Content.Security.Policy/.test(line.text())) errors.push(line.text());
    });
    onTestFinished(async () => {
      await context.close();
      expect(errors).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}

/** Checks that a page is accessible and fits its width. `CODEWRIGHT_SCREENSHOTS` names a folder for its picture. */
export async function look(page: Page, name: string): Promise<void> {
  const folder = process.env.CODEWRIGHT_SCREENSHOTS;
  if (folder) await page.screenshot({ path: join(folder, `${name}.png`), caret: 'initial' });

  await page.evaluate(AXE);
  const found =
    'axe.run({ iframes: false }).then((all) => all.violations.map(({ id, nodes }) => [id, nodes[0].html]))';
  expect(await page.evaluate(found), name).toEqual([]);
  expect(
    await page.evaluate('document.documentElement.scrollWidth - innerWidth'),
    name,
  ).toBeLessThanOrEqual(0);
}
