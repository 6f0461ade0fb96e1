import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { workflow } from '../../src/index.js';
import { browserPages, button, link, linkTo, look, NARROW, sees } from '../support/chromium.js';
import { CHROMIUM } from '../support/chromium-setting.js';
import { gate } from '../support/gate.js';
import { scriptedServers } from '../support/servers.js';
import { DOUBLES, scale, toolsmiths } from '../support/toolsmiths.js';
import { fail } from '../workflow/fail.js';

const serverWith = await scriptedServers();
const { workshop } = await toolsmiths();
const open = browserPages();

describe.runIf(CHROMIUM || process.env.CI)('workflows in the console', () => {
  test("each phase's result shows as it ends, and a failure names its phase, item and cause", async () => {
    const held = gate();
    const flow = workflow({ name: 'digest', description: 'Reads up on a topic.' })
      .phase('plan', { run: () => ['tides.csv', 'winds.csv'].map((file) => ({ file, pages: 3 })) })
      .phase('research', {
        over: ({ results }) => results.plan.map(({ file }) => file),
        async run({ item, index, attempt }) {
          if (index) await held.opened;
          return index && attempt === 1 ? fail('its header is missing') : `notes on ${item}`;
        },
      })
      .phase('audit', { after: ['plan'], when: () => false, run: () => 1 })
      .phase('write', {
        after: ['research', 'audit'],
        run: ({ results }) => `**Found:** ${results.research.join(', ')}`,
      });
    const page = await open(linkTo(await serverWith([], { workflows: [flow] })));
    await page.getByLabel('Theme').selectOption('dark');
    await link(page, 'Workflows').click();
    await button(page, 'Run digest').click();

    const states = () => page.locator('.phase .state').allTextContents();
    await expect.poll(states).toEqual(['completed', '1 of 2', 'skipped', 'pending']);
    await sees(page.getByRole('table'), 'winds.csv');
    await look(page, 'workflow-run');
    held.open();
    await sees(page.getByRole('alert'), 'The phase “research” failed.');
    await sees(page.getByRole('alert'), 'The item "winds.csv", at index 1: its header is missing');
    await look(page, 'workflow-failed');

    await button(page, 'Try again').click();
    await sees(page, 'Found: notes on tides.csv, notes on winds.csv');
    expect(await states()).toEqual(['completed', 'completed', 'skipped', 'completed']);
    expect(await page.getByText('header is missing').count()).toBe(0);
  });

  test('a long graph and a wide one fit their frames, and can be read', async () => {
    const chain = (name: string, after?: string[]) =>
      Array.from({ length: 9 }).reduce(
        (flow, _, index) => flow.phase(`${name}${index}`, { after, run: () => index }),
        workflow({ name }),
      );
    const api = await serverWith([], { workflows: [chain('long'), chain('wide', [])] });
    for (const options of [{}, NARROW]) {
      const page = await open(linkTo(api), options);
      await link(page, 'Workflows').click();
      await page.locator('.graph').nth(1).waitFor();
      for (const graph of await page.locator('.graph').all()) {
        const frame = await graph.boundingBox();
        for (const phase of await graph.locator('rect').all()) {
          const { x, width } = { x: 0, width: 0, ...(await phase.boundingBox()) };
          expect(x).toBeGreaterThan(Number(frame?.x));
          expect(x + width).toBeLessThan(Number(frame?.x) + Number(frame?.width));
          expect(width).toBeGreaterThan(90);
        }
      }
      await look(page, 'viewport' in options ? 'narrow-graphs' : 'graphs');
    }
  });

  test('a form takes lists, nulls and unions, and shows each fault by its field', async () => {
    const input = z.object({
      topic: z.string().min(3).describe('What to write about.'),
      sources: z.array(z.object({ url: z.url(), weight: z.number().default(1) })).min(1),
      editor: z.string().nullable(),
      words: z.int().nullable().default(500),
      limit: z.union([z.int(), z.literal('none')]),
      deliver: z.discriminatedUnion('by', [
        z.object({ by: z.literal('email'), to: z.email() }),
        z.object({ by: z.literal('webhook'), retries: z.int().max(5) }),
      ]),
      isDraft: z.boolean().default(true),
    });
    const given: unknown[] = [];
    const flow = workflow({ name: 'digest', input }).phase('note', {
      run: ({ input }) => given.push(input),
    });
    const page = await open(linkTo(await serverWith([], { workflows: [flow] })));
    const field = (name: string) => page.getByLabel(name, { exact: true });
    const faults = () =>
      page
        .locator('.field > .cause:not(:empty)')
        .evaluateAll((all) =>
          all.map(
            (each) =>
              `${each.parentElement?.querySelector('label, b')?.textContent}: ${each.textContent}`,
          ),
        );
    await link(page, 'Workflows').click();
    await field('topic').fill('ti');
    await field('words').fill('1,5');
    await button(page, 'Run digest').click();
    await expect
      .poll(faults)
      .toEqual([
        'words: Give a number, such as 12 or 3.5.',
        'limit: This is needed.',
        'to: This is needed.',
      ]);

    await field('None for words').check();
    await field('Kind of limit').selectOption('Number');
    await field('limit').fill('12');
    await field('Kind of deliver').selectOption('webhook');
    await field('retries').fill('9');
    for (const url of ['https://example.com/gone', 'https://example.com/a', 'nowhere']) {
      await button(page, 'Add to sources').click();
      await field('url').last().fill(url);
    }
    await button(page, 'Remove sources 1').click();
    await button(page, 'Run digest').click();
    await expect
      .poll(faults)
      .toEqual([
        expect.stringMatching(/^topic: Too small/),
        'url: Invalid URL.',
        expect.stringMatching(/^retries: Too big/),
      ]);
    expect(await field('url').evaluateAll((all) => all.map((each) => each.ariaInvalid))).toEqual([
      'false',
      'true',
    ]);
    await look(page, 'form');

    await page.reload();
    await field('topic').fill('tides');
    await field('url').last().fill('https://example.com/b');
    await field('weight').last().fill('0.5');
    await field('retries').fill('2');
    await field('isDraft').selectOption('no');
    await button(page, 'Run digest').click();
    await expect
      .poll(() => given)
      .toEqual([
        {
          topic: 'tides',
          sources: [
            { url: 'https://example.com/a', weight: 1 },
            { url: 'https://example.com/b', weight: 0.5 },
          ],
          editor: null,
          words: null,
          limit: 12,
          deliver: { by: 'webhook', retries: 2 },
          isDraft: false,
        },
      ]);
  });
});

describe.runIf(CHROMIUM || process.env.CI)('saved tools in the console', () => {
  test('are found by prefix, compared in any two versions, and rolled back', async () => {
    const { smith, registry } = await workshop();
    for (const body of ['return a * 2', 'return a + a', 'return a << 1']) {
      await smith.submit({ code: scale(body), tests: DOUBLES });
    }
    await smith.submit({ code: scale('return 2 * a', 'double_up'), tests: DOUBLES });
    const page = await open(linkTo(await serverWith([], { registry })));
    const names = () => page.locator('.list code').allTextContents();
    await link(page, 'Tools').click();
    for (const [typed, found] of Object.entries({
      d: ['double_up'],
      'u do': ['double_up'],
      ouble: [],
      sc: ['scale', 'double_up'],
    })) {
      await page.getByLabel('Search tools').fill(typed);
      await expect.poll(names).toEqual(found);
    }
    await look(page, 'tools');
    await page.locator('.list a').first().click();

    const changed = () => page.locator('.hljs-deletion, .hljs-addition').allTextContents();
    await expect.poll(changed).toEqual(['-    return a + a', '+    return a << 1']);
    await page.getByLabel('Compare with').selectOption('v1');
    await expect.poll(changed).toEqual(['-    return a * 2', '+    return a << 1']);
    await sees(page, '"expected": 4');
    await look(page, 'tool');

    await page.getByLabel('Version').selectOption('v1');
    await page.getByLabel('Compare with').selectOption('3');
    await expect.poll(changed).toEqual(['-    return a << 1', '+    return a * 2']);
    await button(page, 'Roll back to v1').click();
    await expect.poll(() => registry.source('scale')).toContain('a * 2');
  });
});
