import { actionOf, blocksOf, proseOf } from '../code/extract-code.js';
import { clip } from '../core/clip.js';
import { describeIssues } from '../tools/schema.js';
import type { Ending } from './events.js';
import { explainUnusable, observe, REPEAT_WARNING, remindOfFormat } from './observation.js';
import type { Run } from './run.js';
import { askModel, picturesOf, runBlocks } from './step.js';

// A reply that was cut off is often one line repeated, which a model would go on copying.
const UNUSABLE_REPLY_CHARS = 300;

/** The agent: ask the model, run its code, show it what happened, until it answers. */
export async function loop<Answer>(run: Run<Answer>): Promise<Ending<Answer>> {
  const { dialect } = run;
  const { history } = run.workspace;
  const { maxSteps, maxObservationChars, budget } = run.limits;
  let takesProse = false;
  let lastStep = '';

  while (run.steps < maxSteps) {
    if (run.usage.totalTokens >= (budget.tokens ?? Number.POSITIVE_INFINITY))
      return { status: 'budget' };

    const reply = await askModel(run);
    const prose = proseOf(reply.text, dialect.language);
    if (reply.finish !== 'complete' || prose === '') {
      history.add('reply', clip(prose, UNUSABLE_REPLY_CHARS) || '(empty)');
      history.add('observation', explainUnusable(reply.finish, dialect));
      continue;
    }
    history.add('reply', actionOf(reply.text, dialect.language));

    const blocks = blocksOf(reply.text, dialect.language);
    if (blocks.length === 0) {
      const checked = takesProse && !run.hasOutputSchema && (await run.checkAnswer(prose));
      if (checked && !checked.issues) return { status: 'answered', answer: checked.value };
      history.add('observation', remindOfFormat(dialect));
      takesProse = true;
      continue;
    }

    const report = await runBlocks(run, blocks);
    const observation = observe(report, maxObservationChars, dialect);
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
      const shown = clip(dialect.toLiteral(given.value), maxObservationChars);
      history.add('observation', `You answered: ${shown}`);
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
