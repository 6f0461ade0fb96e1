/** What a run works with: its agent's model, tools and prompt, as they are for this job. */

import type { Sandbox } from '../backends/sandbox.js';
import { CodewrightError } from '../core/errors.js';
import { todayIn } from '../core/time-zone.js';
import type { RunCellOptions } from '../kernel/kernel.js';
import type { Calling, Model } from '../models/model.js';
import type { Run } from '../runs/run.js';
import { isTrusted } from '../runs/users.js';
import { loadSchema, type Schema } from '../tools/schema.js';
import { toPythonName } from '../tools/syntax.js';
import { type AnyTool, definitionOf, isPythonTool, type Tool } from '../tools/tool.js';
import { openToolbox, type Toolbox } from '../tools/toolbox.js';
import { listTools } from '../tools/tools-option.js';
import type { Conversations } from './conversations.js';
import { chooseDialect } from './dialects.js';
import { fullOutput } from './full-output.js';
import type { IdleKernels } from './idle-kernels.js';
import type { LibraryUser, Pin } from './library.js';
import { lookUpFor } from './look-up-tools.js';
import { type AgentOptions, type RunLimits, type Sizes, sizesOf } from './options.js';
import type { Setting } from './prompt.js';
import type { SandboxSource } from './sandbox-source.js';
import type { Skill } from './skills.js';
import { type Delegate, handoffsOf, handoffTool, isDelegate, type Job } from './team.js';

/** What all the runs of an agent share. */
export interface AgentParts {
  options: AgentOptions;
  limits: RunLimits;
  model: Model;
  skills(): Promise<Skill[]>;
  sandbox: SandboxSource;
  conversations: Conversations;
  idleKernels: IdleKernels;
}

/** What a run works with. None of it changes. */
export interface Setup extends Setting {
  /** Its agent's. */
  name: string | undefined;
  model: Model;
  limits: RunLimits;
  sizes: Sizes;
  showsImages: boolean;
  tools: AnyTool[];
  /** The host's tools, with those that the prompt does not declare. */
  callable: Toolbox;
  handoffs: readonly Delegate[];
  /** The registry's tools that its prompt shows. */
  shown: Pin[];
  /** Defines those in each cell, and counts their calls. */
  library: Pick<RunCellOptions, 'define' | 'onUse'>;
  /** The schema of its answer. */
  output: Schema | undefined;
}

/** `pinned` are the registry's tools that the run's prompt has shown before, if it has begun. */
export async function setUp(
  { parts, run, job, sandbox }: { parts: AgentParts; run: Run; job: Job; sandbox: Sandbox },
  pinned?: Pin[],
): Promise<Setup> {
  const { options, model, limits } = parts;
  await model.learnTraits?.(run.signal);
  const library = options.registry?.library;
  const { tools, handoffs } = toolsOf(parts, job.tools, isTrusted(run));
  const callable = await openToolbox([...tools, ...sandbox.doorTools]);
  const undeclared: Tool[] = [fullOutput, ...sandbox.doorTools];
  const dialect = chooseDialect(options.language, sandbox.policy);
  const skills = await parts.skills();

  const topic = job.handedOver?.message || job.task;
  const shown = pinned ?? (await library?.shownTo(libraryUserOf(parts, job.tools), topic)) ?? [];
  const saved = library?.load(shown) ?? [];
  const pythonTools = [...tools.filter(isPythonTool), ...saved];
  if (dialect.language !== 'python' && (library || pythonTools.length + skills.length > 0)) {
    const what = skills.length > 0 ? 'Skills are read from' : "A registry's tools are";
    const message = `${what} Python, so only an agent that writes Python can have them.`;
    throw new CodewrightError('invalid-option', message);
  }
  const define = library && {
    key: run.id,
    tools: saved.map(definitionOf),
    active: library.active(),
  };

  return {
    ...(await wordingOf(options, run.context)),
    name: options.name,
    today: todayIn(sandbox.timeZone),
    isSmallModel: model.small,
    model,
    limits,
    sizes: sizesOf(options, model.traits),
    showsImages: options.images ?? model.traits.takesImages ?? true,
    sandbox,
    dialect,
    skills,
    tools,
    callable,
    toolbox: new Map([...callable].filter(([, { tool }]) => !undeclared.includes(tool))),
    pythonTools,
    handoffs,
    shown,
    library: { define, onUse: library?.logUse },
    output: job.output && (await loadSchema(job.output, 'input')),
  };
}

/** The way in which a run's model is to have code run. It changes if native calls do not work. */
export function callingOf(
  { model: { traits }, limits }: Setup,
  { leaksCalls = false } = {},
): Calling {
  if (traits.refusesTools) return 'text';
  return limits.calling ?? (leaksCalls ? 'text' : traits.calling);
}

/** An agent's tools and a run's, with a function for each agent that it can hand off to. */
export function toolsOf(parts: AgentParts, forRun: readonly AnyTool[] = [], maySave = true) {
  const { options, model, sandbox } = parts;
  const handoffs = handoffsOf(options);
  if (!handoffs.every((target) => isDelegate(target) && target.name)) {
    throw new CodewrightError('invalid-option', 'handoffs: each must be an Agent with a `name`.');
  }

  const given = givenTools(options, forRun);
  const colleagues = handoffs.flatMap(({ library }) => library ?? []);
  const user = { ...libraryUserOf(parts, forRun), ...(!maySave && { createsTools: false }) };
  const finders = options.registry?.library.toolsFor(user, colleagues);
  const lookUp = lookUpFor(given, {
    dialect: async () => chooseDialect(options.language, (await sandbox.get()).policy),
    maxObservationChars: sizesOf(options, model.traits).maxObservationChars,
  });
  const added = [...lookUp, ...(finders ?? []), ...handoffs.map(handoffTool), fullOutput];
  return { tools: [...given, ...added], handoffs };
}

function givenTools(options: AgentOptions, forRun: readonly AnyTool[]): AnyTool[] {
  const tools = listTools(options.tools);
  return [...tools.filter((own) => !forRun.some((each) => each?.name === own?.name)), ...forRun];
}

function libraryUserOf(parts: AgentParts, forRun: readonly AnyTool[] = []): LibraryUser {
  const { options, model, sandbox } = parts;
  const tools = givenTools(options, forRun);
  return {
    model: () => model,
    sandbox: () => sandbox.get(),
    hostTools: tools.filter((each): each is Tool => !isPythonTool(each)),
    takenNames: [...tools, fullOutput].map(({ name }) => toPythonName(name)),
    createsTools: options.createTools ?? !model.small,
  };
}

/** The user's functions are asked once, so that a prompt with the time in it can still be cached. */
async function wordingOf({ instructions, systemPrompt }: AgentOptions, context: unknown) {
  const rewritten = new Map<string, string>();
  return {
    instructions:
      typeof instructions === 'function'
        ? textFrom('instructions', await instructions(context))
        : instructions,

    async rewrite(usual: string): Promise<string> {
      if (!systemPrompt) return usual;
      const prompt =
        rewritten.get(usual) ?? textFrom('systemPrompt', await systemPrompt(usual, context));
      rewritten.set(usual, prompt);
      return prompt;
    },
  };
}

function textFrom(option: string, returned: unknown): string {
  if (typeof returned === 'string') return returned;
  const message = `\`${option}\` must return a string, and it returned ${typeof returned}.`;
  throw new CodewrightError('invalid-option', message);
}
