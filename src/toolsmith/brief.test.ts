import { expect, test } from 'vitest';
import { scale, toolReply, toolsmiths } from '../../test/support/toolsmiths.js';
import { tool } from '../index.js';
import { scriptedModel } from '../testing.js';
import { inGroup } from '../tools/tool-groups.js';

const { workshop } = await toolsmiths();

const hostTool = (name: string, description: string) => tool({ name, description, execute() {} });

async function promptWith(count: number, request: string): Promise<string> {
  const bulk = [
    hostTool('get-forecast', 'Tells the weather.'),
    ...Array.from({ length: count }, (_, index) => hostTool(`read_ledger_${index}`, 'Accounts.')),
  ];
  const tools = [hostTool('own', 'Given singly.'), ...bulk.map((each) => inGroup('server', each))];
  const model = scriptedModel([toolReply(scale('return a * 2'))]);
  const { smith } = await workshop({ model, tools });
  expect(await smith.create(request)).toMatchObject({ status: 'registered' });
  return model.requests[0]?.[0]?.content ?? '';
}

test('a few host tools from a server are all shown in full', async () => {
  expect((await promptWith(5, 'double the weather')).match(/^def /gm)).toHaveLength(7);
});

test('of many, those that the request fits or names are shown, and the rest are named', async () => {
  const prompt = await promptWith(50, 'double the weather, using read_ledger_47');
  for (const name of ['own', 'get_forecast', 'read_ledger_47'])
    expect(prompt).toContain(`def ${name}(`);
  expect(prompt.match(/^def /gm)?.length).toBeLessThanOrEqual(12);
  expect(new Set(prompt.match(/read_ledger_\d+/g)).size).toBe(50);
});
