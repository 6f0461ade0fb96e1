import { actionOf, extractCode, proseOf } from '../code/extract-code.js';
import { clip } from '../core/clip.js';
import { toLiteral } from '../tools/python-syntax.js';
import { describeIssues } from '../tools/schema.js';
import type { Ending } from './events.js';
import { explainUnusable, FORMAT_REMINDER, observe, REPEAT_WARNING } from './observation.js';
import type { Run } from './run.js';
import { askModel, picturesOf, runBlocks } from './step.js';

// A reply that was cut off is often one line repeated, which a model would go on copying.
const UNUSABLE_REPLY_CHARS = 300;

/** The agent: ask the model, run its code, show it what happened, until it answers. */
export async function loop<Answer>(run: Run<Answer>): Promise<Ending<Answer>> {
  const { history } = run.workspace;
  const { maxSteps, maxObservationChars, budget } = run.limits;
  let takesProse = false;
  let lastStep = '';

  while (run.steps < maxSteps) {
    if (run.usage.totalTokens >= (budget.tokens ?? Number.POSITIVE_INFINITY))
      return { status: 'budget' };

    const reply = await askModel(run);
    const prose = proseOf(reply.text);
    if (reply.finish !== 'complete' || prose === '') {
      history.add('reply', clip(prose, UNUSABLE_REPLY_CHARS) || '(empty)');
      history.add('observation', explainUnusable(reply.finish));
      continue;
    }
    history.add('reply', actionOf(reply.text));

    const blocks = extractCode(reply.text);
    if (blocks.length === 0) {
      const checked = takesProse && !run.hasOutputSchema && (await run.checkAnswer(prose));
      if (checked && !checked.issues) return { status: 'answered', answer: checked.value };
      history.add('observation', FORMAT_REMINDER);
      takesProse = true;
      continue;
    }

    const report = await runBlocks(run, blocks);
    const observation = observe(report, maxObservationChars);
    const thisStep = JSON.stringify([blocks, observation.replace(/<cell \d+>/g, '')]);
    history.add('observation', observation, await picturesOf(run, report));
    if (thisStep === lastStep) history.add('observation', REPEAT_WARNING);
    lastStep = thisStep;
    takesProse = true;

    const given = report.results.at(-1)?.answer;
    run.signal.throwIfAborted();
    if (!given) continue;

    const checked = await run.checkAnswer(given.value);
    if (!checked.issues) {
      history.add(
        'observation',
        `You answered: ${clip(toLiteral(given.value), maxObservationChars)}`,
      );
      return { status: 'answered', answer: checked.value };
    }
    const issues = clip(describeIssues(checked.issues), maxObservationChars);
    history.add(
      'observation',
      `That answer has the wrong shape: ${issues}. Call final_answer again.`,
    );
  }
  return { status: 'step-limit' };
}
