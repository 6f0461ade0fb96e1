/** Getting the model's next reply, within the run's limits and the model's own. */
import { CodewrightError } from '../core/errors.js';
import { truncate } from '../core/text.js';
import type { FullReply } from '../models/model.js';
import { REFUSAL_ADVICE } from '../models/retry.js';
import { runCodeTool } from './actions.js';
import type { AgentRun } from './agent-run.js';
import { compactIfDue, isTooLong, makeRoom } from './compaction.js';
import { REFUSED } from './conversations.js';
import { LAST_STEP } from './observation.js';
import { realPictures } from './pictures.js';
import { openingMessages } from './prompt.js';
import { callingOf } from './setup.js';

const MAX_QUOTED_CHARS = 300;

/** The next step's reply, from the journal or else from the model, or why there is to be none. */
export async function nextReply(agent: AgentRun): Promise<FullReply | 'step-limit' | 'budget'> {
  const { run, steps, setup } = agent;
  const { history, progress } = steps;
  const step = progress.steps + 1;
  let reply = run.replyAt(step);

  if (!reply) {
    if (progress.untold) history.add('observation', progress.untold);
    progress.untold = '';
    const isTold = history.ownEntries.some(({ text }) => text === LAST_STEP);
    if (step === setup.sizes.maxSteps && !isTold) history.add('observation', LAST_STEP);
    steps.recordAdded();
    if (step > setup.sizes.maxSteps) return 'step-limit';
  }
  while (!reply) {
    run.signal.throwIfAborted();
    if (run.isOverBudget) return 'budget';
    if (!(await compactIfDue(agent))) reply = await ask(agent, step);
  }
  progress.steps = step;
  return reply;
}

/** Undefined if the model refused the request's form or length, and a better one can be made. */
async function ask(agent: AgentRun, step: number): Promise<FullReply | undefined> {
  const { run, setup, kernel } = agent;
  const { history, progress } = agent.steps;
  const { model } = setup;
  if (setup.showsImages) {
    await history.loadPictures(async (names) => realPictures(await kernel.collectNamed(names)));
  }

  const calling = callingOf(setup, progress);
  const messages = [...(await openingMessages(setup, calling)), ...history.toMessages(calling)];
  const tool = calling === 'tool' ? runCodeTool(setup.dialect) : undefined;
  try {
    const reply = await run.askModel(model, step, { messages, tool });
    if (reply.finish !== 'filtered') return reply;

    const words = reply.text.trim() && ` It said: ${truncate(reply.text.trim(), MAX_QUOTED_CHARS)}`;
    const problem = `${model.name} refused, or its provider's filter stopped the reply.`;
    throw new CodewrightError('model-refused', `${problem} ${REFUSAL_ADVICE}${words}`);
  } catch (error) {
    // For the next turn of a conversation.
    if (error instanceof CodewrightError && error.code === 'model-refused') {
      history.add(REFUSED.kind, REFUSED.text);
    }
    if (callingOf(setup, progress) !== calling) return undefined;
    if (isTooLong(error) && (await makeRoom(agent))) return undefined;
    throw error;
  }
}
