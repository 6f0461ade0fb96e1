import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scriptedServers } from '../../../test/support/servers.js';
import { DOUBLES, scale, toolsmiths } from '../../../test/support/toolsmiths.js';

const { workshop } = await toolsmiths();
const serverWith = await scriptedServers();

test('the OpenAPI document has every field of a tool and of a version', async () => {
  const { smith, registry, folder } = await workshop();
  await smith.submit({ code: scale('return a * 2'), tests: DOUBLES, description: 'Doubles.' });
  const { get } = await serverWith([], { registry });
  const { Tool, ToolVersion } = (await get('/openapi.json')).components.schemas;
  const keysOf = (fields: object) => Object.keys(fields).sort();

  // The fields that only some versions have.
  const record = join(folder, 'scale', '1', 'version.json');
  const more = { needs: {}, packages: ['numpy'] };
  writeFileSync(record, JSON.stringify({ ...JSON.parse(readFileSync(record, 'utf8')), ...more }));
  const { versions } = await get('/tools/scale');
  expect(keysOf(versions[0])).toEqual(keysOf(ToolVersion.properties));

  writeFileSync(record, 'spoilt');
  const { tools } = await get('/tools');
  expect(keysOf(tools[0])).toEqual(keysOf(Tool.properties));
});
