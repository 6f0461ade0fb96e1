import { randomUUID } from 'node:crypto';
import * as z from 'zod';
import { LIBRARY } from '../agent/library.js';
import { type AgentOptions, agentOptions } from '../agent/options.js';
import { SandboxSource } from '../agent/sandbox-source.js';
import { SPECIALIST, type Specialist } from '../agent/team/specialist.js';
import { messageOf } from '../core/errors.js';
import { callback, optionsObject, parseOptions } from '../core/options.js';
import { progressPrinter } from '../core/progress.js';
import { decisionOn, denialOf } from '../kernel/mediator.js';
import type { Model, Usage } from '../models/model.js';
import { apiKeyOf, openModel } from '../models/open-model.js';
import { outermost } from '../runs/caller.js';
import type { AgentEvent } from '../runs/events.js';
import { Journal } from '../runs/journal.js';
import { loadSchema } from '../tools/schema.js';
import type { Tool } from '../tools/tool.js';
import { nameTools } from '../tools/toolbox.js';
import { approvalInputOf, ForgeRun, REGISTER_TOOL } from './forge-run.js';
import { lackedAmong, libraryOf } from './library.js';
import { forgeNested } from './nested-forge.js';
import { type Draft, examine, register, reportOf } from './pipeline.js';
import { catalogueOf, type Registry, registryOption } from './registry/registry.js';
import { checkName } from './registry/tool-name.js';
import { normaliseSource } from './registry/version.js';
import { summarise, type ToolReport } from './report.js';
import { type TestCase, testCases } from './tester/test-case.js';
import type { ValidatorFinding } from './validator/options.js';
import { validate } from './validator/validate.js';
import { settingsOf, type Workshop, type WorkshopOptions, workshopOptions } from './workshop.js';

type AsForAgents = 'model' | 'sandbox' | 'onApproval' | 'onProgress' | 'name' | 'description';

/** The options of `new Toolsmith`. Only `create` and handoffs use its model. */
export interface ToolsmithOptions extends WorkshopOptions, Pick<AgentOptions, AsForAgents> {
  registry: Registry;
  /** The host tools that its tools may call. Tests get mocks of them, and none can be shadowed. */
  tools?: readonly Tool[];
}

/** The options of `toolsmith.create`. */
export interface CreateToolOptions {
  /**
   * Default: that of the code's last public function that no other uses. A known name makes a new
   * version.
   */
  name?: string;
  /** They always run, beside those of the active version and any that the model writes. */
  tests?: readonly TestCase[];
  /** Drops the active version's cases. */
  replaceTests?: boolean;
  signal?: AbortSignal;
  /** Hears of each attempt, as of an agent's step. */
  onEvent?(event: AgentEvent): void;
}

/** A tool that is written already. */
export interface ToolSubmission extends Omit<CreateToolOptions, 'onEvent'> {
  code: string;
  /** Default: its docstring. */
  description?: string;
  /** It can then be neither deleted nor replaced, but by another that is predefined. */
  predefined?: boolean;
}

const toolsmithOptions = agentOptions
  .pick({
    model: true,
    sandbox: true,
    tools: true,
    onApproval: true,
    onProgress: true,
    name: true,
    description: true,
  })
  .extend({ ...workshopOptions.shape, registry: registryOption });

const common = {
  name: z.string().optional(),
  tests: testCases.default([]),
  replaceTests: z.boolean().optional(),
  signal: z.instanceof(AbortSignal).optional(),
};
const createOptions = optionsObject({ ...common, onEvent: callback.optional() });
const submission = optionsObject({
  ...common,
  code: z.string(),
  description: z.string().optional(),
  predefined: z.boolean().optional(),
});

const DESCRIPTION = 'Writes a new tool, tests it, and saves it for all later tasks.';

/**
 * Validates, tests and registers Python tools. It can be among an agent's `handoffs`, or its
 * `registry`.
 */
export class Toolsmith {
  readonly name: string;
  readonly [LIBRARY]: unknown;
  readonly [SPECIALIST]: unknown;
  readonly #workshop: Workshop;
  readonly #sandbox: SandboxSource;
  #model: Model | undefined;

  constructor(options: ToolsmithOptions) {
    parseOptions(toolsmithOptions, options, 'new Toolsmith');
    const { name = 'toolsmith', description = DESCRIPTION, tools = [], onApproval } = options;
    const { onProgress = progressPrinter(process.stderr) } = options;
    nameTools(tools);
    this.name = name;
    this.#sandbox = new SandboxSource(options.sandbox, onProgress);
    this.#workshop = {
      ...settingsOf(options),
      catalogue: catalogueOf(options.registry),
      hostTools: tools,
      onApproval,
      sandbox: () => this.#sandbox.get(),
      model: () => (this.#model ??= openModel(options.model, { onProgress })),
    };
    const { model, sandbox, hostTools, ...settings } = this.#workshop;
    const given = {
      ...(options.model && { model }),
      ...(options.sandbox && { sandbox }),
      ...(options.tools && { hostTools }),
    };
    this[LIBRARY] = libraryOf(settings.catalogue, { ...settings, ...given });
    this[SPECIALIST] = specialistOf(this.#workshop, {
      name,
      description,
      apiKey: apiKeyOf(options.model),
    });
  }

  /** Every finding in the code, by line. None of it is run. */
  async validate(code: string, { name }: { name?: string } = {}): Promise<ValidatorFinding[]> {
    const source = normaliseSource(parseOptions(z.string(), code, 'toolsmith.validate'));
    const sandbox = await this.#sandbox.get();
    return (await validate(sandbox, { code: source, name }, this.#workshop.validator)).findings;
  }

  /** Registers code as a tool's next version, if it is valid and passes its cases. */
  async submit(given: ToolSubmission): Promise<ToolReport> {
    const { signal, predefined, ...draft } = parseOptions(submission, given, 'toolsmith.submit');
    return this.#submit(
      { ...draft, origin: { kind: predefined ? 'predefined' : 'submitted' } },
      signal,
    );
  }

  /** Has the model write a tool and its cases, and shows it each failure until it is registered. */
  async create(
    request: string,
    options: CreateToolOptions = {},
  ): Promise<ToolReport & { attempts: number; usage: Usage }> {
    parseOptions(
      z.string().trim().min(1, 'say what the tool should do'),
      request,
      'toolsmith.create',
    );
    const { signal = new AbortController().signal, ...rest } = parseOptions(
      createOptions,
      options,
      'toolsmith.create',
    );
    if (rest.name !== undefined) checkName(rest.name);

    const caller = outermost(new Journal((event) => options.onEvent?.(event)));
    const place = { origin: { runId: randomUUID() }, caller, agent: this.name, signal };
    const run = new ForgeRun(this.#workshop, { request, ...rest }, place);
    const report = await run.perform();
    if (report === 'budget') throw new Error('a run with no budget cannot spend it');
    return { ...report, attempts: run.attempts, usage: run.usage };
  }

  /**
   * Checks a version again. An active one that was edited by hand, and passes, becomes a new
   * version.
   */
  async test(
    name: string,
    { version, signal }: { version?: number; signal?: AbortSignal } = {},
  ): Promise<ToolReport> {
    const { catalogue, hostTools } = this.#workshop;
    const stored = catalogue.read(name, version);
    // An edit may have taken the calls out.
    const lacked = stored.edited ? [] : lackedAmong(hostTools, stored.uses);
    if (lacked.length > 0) {
      const message = `${name} calls ${lacked.join(' and ')}, so its cases need the schemas. Add that to \`tools\`, or to --tools. Nothing real is called.`;
      const errors = [{ rule: 'host-tool', message }];
      return {
        status: 'validation-failed',
        name,
        version: stored.version,
        errors,
        warnings: [],
        tests: [],
      };
    }

    const kind = catalogue.isPredefined(name) ? 'predefined' : 'edited';
    const draft: Draft = {
      name,
      code: stored.source,
      tests: stored.tests,
      description: stored.hasOwnDescription ? stored.description : undefined,
      replaceTests: true,
      origin: { kind },
    };
    if (stored.edited && stored.version === catalogue.find(name)?.version) {
      return this.#submit(draft, signal);
    }

    const examined = await examine(this.#workshop, draft, signal);
    return {
      ...('status' in examined ? examined : reportOf(examined, 'passed')),
      version: stored.version,
    };
  }

  /** Frees its model, and a sandbox that it made. */
  async close(): Promise<void> {
    await Promise.all([this.#sandbox.close(), this.#model?.close()]);
  }

  async #submit(draft: Draft, signal: AbortSignal | undefined): Promise<ToolReport> {
    const workshop = this.#workshop;
    const candidate = await examine(workshop, draft, signal);
    if ('status' in candidate) return candidate;
    if (!workshop.needsApproval) return register(workshop, candidate, signal);

    const call = { id: randomUUID(), tool: REGISTER_TOOL, input: approvalInputOf(candidate) };
    const { approved, reason } = await decisionOn(call, workshop.onApproval);
    if (approved) return register(workshop, candidate, signal);
    const message = messageOf(denialOf(call.tool, reason));
    return { ...reportOf(candidate, 'denied'), errors: [{ rule: 'approval', message }] };
  }
}

/** Its answer to a handoff is a sentence on what it registered, or on why it did not. */
function specialistOf(workshop: Workshop, about: Omit<Specialist, 'performNested'>): Specialist {
  return {
    ...about,
    performNested({ runId, task, output, handedOver }, caller, signal) {
      const request = [task, handedOver?.message].filter(Boolean).join('\n');
      const answerOf = async (report: ToolReport) => {
        const value = summarise(report);
        const checked = output ? await (await loadSchema(output, 'input')).check(value) : { value };
        return 'value' in checked ? checked : undefined;
      };
      const order = { runId, agent: about.name, commission: { request, tests: [] }, answerOf };
      return forgeNested(workshop, order, caller, signal);
    },
  };
}
