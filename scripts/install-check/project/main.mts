import { Agent, openStore, tool } from 'codewright';
import 'codewright/mcp';
import 'codewright/server';
import 'codewright/temporal';
import { scriptedModel } from 'codewright/testing';
import 'codewright/ui';

const double = tool({
  name: 'double',
  description: 'Twice n.',
  input: { type: 'object', properties: { n: { type: 'number' } } },
  execute: ({ n }: { n: number }) => n * 2,
});
const model = scriptedModel(['<code>final_answer(double(21))</code>']);
const agent = new Agent({ model, tools: [double], store: await openStore(':memory:') });
console.log((await agent.run('Go.')).answer);
