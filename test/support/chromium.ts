import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { type BrowserContextOptions, chromium, type Page } from 'playwright-core';
import { afterAll, expect, onTestFinished } from 'vitest';
import { CHROMIUM } from './chromium-setting.js';

const AXE = readFileSync(createRequire(import.meta.url).resolve('axe-core/axe.min.js'), 'utf8');

/** Gives an opener of pages, which share one browser. A page's uncaught error fails its test. */
export function browserPages() {
  let launched: ReturnType<typeof chromium.launch> | undefined;
  afterAll(async () => (await launched)?.close());

  return async (url: string, options: BrowserContextOptions = {}) => {
    launched ??= chromium.launch({
      executablePath: CHROMIUM ?? 'chromium',
      args: ['--disable-quic'],
    });
    const page = await (await launched).newPage({
      viewport: { width: 1180, height: 1000 },
      // With no GPU, a pulsing dot keeps a core busy.
      reducedMotion: 'reduce',
      ...options,
    });
    const errors: string[] = [];
    page.on('pageerror', (error) => errors.push(error.message));
    page.on(
      'console',
      (line) => /Content.Security.Policy/.test(line.text()) && errors.push(line.text()),
    );
    onTestFinished(async () => {
      await page.close();
      expect(errors).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}

/** Checks that a page is accessible and fits its width. `CODEWRIGHT_SCREENSHOTS` names a folder for its picture. */
export async function look(page: Page, name: string): Promise<void> {
  const folder = process.env.CODEWRIGHT_SCREENSHOTS;
  if (folder)
    await page.screenshot({ path: join(folder, `${name}.png`), fullPage: true, caret: 'initial' });

  await page.evaluate(AXE);
  const found =
    'axe.run().then((all) => all.violations.map(({ id, nodes }) => [id, nodes[0].html]))';
  expect(await page.evaluate(found), name).toEqual([]);
  expect(
    await page.evaluate('document.documentElement.scrollWidth - innerWidth'),
    name,
  ).toBeLessThanOrEqual(0);
}
