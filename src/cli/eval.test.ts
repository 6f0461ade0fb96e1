import { expect, onTestFinished, test } from 'vitest';
import { startModelServer } from '../../test/support/model-server.js';
import { openSubject } from './eval.js';
import { Session } from './session.js';

const agents = {
  clerk: { instructions: 'Be exact.\n' },
  poet: { instructions: 'Rhyme.' },
  plain: {},
};

test.for([
  { flags: {}, system: ['Be exact.'] },
  { flags: { agent: 'poet' }, system: ['Rhyme.'] },
  { flags: { agent: 'plain' }, system: [] },
  { flags: { instructions: 'Briefly.' }, system: ['Briefly.'] },
])('--no-code with $flags sends the instructions $system', async ({ flags, system }) => {
  const { model, requests, close } = await startModelServer(['1']);
  onTestFinished(close);
  const session = new Session();
  onTestFinished(() => session.close());
  const subject = await openSubject(session, { ...flags, code: false }, { model, agents });

  await subject.solver({ text: 'One?', wants: 'value' }, new AbortController().signal);

  expect(requests[0]?.messages.slice(0, -1)).toEqual(
    system.map((content) => ({ role: 'system', content })),
  );
});

test('--no-code refuses an agent that is not there', async () => {
  const opening = openSubject(new Session(), { agent: 'poat', code: false }, { agents });
  await expect(opening).rejects.toThrow(/no agent "poat".*poet/);
});
