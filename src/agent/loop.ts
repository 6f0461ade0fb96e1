import { actionOf, blocksOf, proseOf, unfencedBlocksOf } from '../code/extract-code.js';
import { clip } from '../core/text.js';
import { digestOf } from '../runs/call-ids.js';
import type { Ending } from '../runs/events.js';
import { describeIssues } from '../tools/schema.js';
import {
  explainMissingFence,
  explainUnusable,
  observe,
  REPEAT_WARNING,
  remindOfFormat,
} from './observation.js';
import { picturesOf } from './pictures.js';
import type { Run } from './run.js';
import { nextReply, runBlocks } from './step.js';
import { handOff, handoffIn } from './team/handoff.js';

// A reply that was cut off is often one line repeated, which a model would go on copying.
const UNUSABLE_REPLY_CHARS = 300;

/** The agent: ask the model, run its code, show it what happened, until it answers. */
export async function loop<Answer>(run: Run<Answer>): Promise<Ending<Answer>> {
  const { dialect, history, state } = run;
  const { maxObservationChars } = run.limits;

  for (;;) {
    const reply = await nextReply(run);
    if (typeof reply === 'string') return { status: reply };

    const prose = proseOf(reply.text, dialect.language);
    if (reply.finish !== 'complete' || prose === '') {
      history.add('reply', clip(prose, UNUSABLE_REPLY_CHARS) || '(empty)');
      history.add('observation', explainUnusable(reply.finish, dialect));
      continue;
    }
    history.add('reply', actionOf(reply.text, dialect.language));

    const fenced = blocksOf(reply.text, dialect.language);
    const blocks = fenced.length > 0 ? fenced : unfencedBlocksOf(prose, dialect.language);
    if (blocks.length === 0) {
      const checked = state.takesProse && !run.beginning.output && (await run.checkAnswer(prose));
      if (checked && !checked.issues) return { status: 'answered', answer: checked.value };
      history.add('observation', remindOfFormat(dialect));
      state.takesProse = true;
      continue;
    }

    const report = await runBlocks(run, blocks);
    const observation = observe(report, maxObservationChars, dialect);
    const thisStep = digestOf([blocks, observation.replace(/<cell \d+>/g, '')]);
    history.add('observation', observation, await picturesOf(run, report));
    if (fenced.length === 0 && report.results[0]?.error) {
      history.add('observation', explainMissingFence(dialect));
    }
    if (thisStep === state.lastStep) history.add('observation', REPEAT_WARNING);
    Object.assign(state, { lastStep: thisStep, takesProse: true });

    run.signal.throwIfAborted();
    if (report.approvals) return { status: 'paused', approvals: report.approvals };
    const handoff = handoffIn(run, report);
    if (handoff) return handOff(run, handoff);
    const given = report.results.at(-1)?.answer;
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
}
