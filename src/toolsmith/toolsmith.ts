import { randomUUID } from 'node:crypto';
import * as z from 'zod';
import type { Library } from '../agent/library.js';
import { agentOptions } from '../agent/options.js';
import { SandboxSource } from '../agent/sandbox-source.js';
import type { Delegate, Job } from '../agent/team.js';
import { callbackOf, checkedAs, optionsObject, parseOptions } from '../core/options.js';
import { progressPrinter } from '../core/progress.js';
import { type Model, noUsage, type Usage } from '../models/model.js';
import { apiKeyOf, type ModelOption, openModel } from '../models/open-model.js';
import { type AgentEvent, isAgentEvent, type RunEvent, type RunResult } from '../runs/events.js';
import { Journal } from '../runs/journal.js';
import { drive, Run } from '../runs/run.js';
import { loadSchema } from '../tools/schema.js';
import type { Tool } from '../tools/tool.js';
import { nameTools } from '../tools/toolbox.js';
import { listTools, toolsOption } from '../tools/tools-option.js';
import { planImprovement } from './improve.js';
import { libraryOf } from './library.js';
import { type ToolMaking, toolMakingOptions } from './options.js';
import { type Draft, examine, reportOf } from './pipeline.js';
import { readBundle, type SharedTool } from './registry/bundle.js';
import { RegistryFolder, unlessDamaged } from './registry/folder.js';
import { type Registry, registryOption } from './registry/registry.js';
import { checkName, normaliseSource } from './registry/version.js';
import { isReport, refusalOf, summarise, type ToolReport } from './report.js';
import { lackedAmong, whyUnusable } from './requirements.js';
import { keyOf, type TestCase, testCases } from './tester/test-case.js';
import type { ValidatorFinding } from './validator/options.js';
import { validate } from './validator/validate.js';
import { checkAndRegister, type ToolJob, writeTool } from './write-tool.js';

const { model, sandbox, onApproval, onProgress } = agentOptions.shape;

const toolsmithOptions = toolMakingOptions.extend({
  /** Where its tools are saved. */
  registry: checkedAs<Registry>(registryOption),
  /** The host tools that its tools may call. Tests get mocks of them, and none can be shadowed. */
  tools: toolsOption<Tool>().optional(),
  /** The model that writes tools, for `create` and handoffs. Default: as for an agent. */
  model,
  /** Where tools are checked and tested: a sandbox, a function that gives one, or options. */
  sandbox,
  /** Decides each registration, if it `needsApproval`. */
  onApproval,
  /** Hears of downloads, installs and retries. Default: they are printed to stderr. */
  onProgress,
  /** What agents call it when they hand off to it. */
  name: z.string().default('toolsmith'),
  /** What it is for, as agents are told. */
  description: z.string().default('Writes a new tool, tests it, and saves it for all later tasks.'),
});

/** The options of `new Toolsmith`. */
export interface ToolsmithOptions extends z.input<typeof toolsmithOptions> {}

const createOptions = optionsObject({
  /**
   * The tool's name. A known one makes a new version. Default: that of the code's last public
   * function that no other uses.
   */
  name: z.string().optional(),
  /** Your own cases. They always run, beside those of the active version and the model's. */
  tests: z.preprocess((given: readonly TestCase[]) => given, testCases).default([]),
  /** Drops the active version's cases. */
  replaceTests: z.boolean().optional(),
  /** Stops the work, which then throws the signal's reason. */
  signal: z.instanceof(AbortSignal).optional(),
  /** Hears of each attempt, as of an agent's step. */
  onEvent: callbackOf<(event: AgentEvent) => void>().optional(),
});

/** The options of `toolsmith.create`. */
export interface CreateToolOptions extends z.input<typeof createOptions> {}

const improveOptions = createOptions.pick({ signal: true, onEvent: true }).extend({
  /**
   * Saves the calls that it mends, and the model's own cases, with the new version. They hold data
   * from runs. Default: only if the toolsmith `needsApproval`, as a person then sees them first.
   */
  keepCases: z.boolean().optional(),
});

/** The options of `toolsmith.improve`. */
export interface ImproveToolOptions extends z.input<typeof improveOptions> {}

const importOptions = createOptions.pick({ signal: true }).extend({
  /** What errors call the text, such as its file's name. */
  fileName: z.string().default('The text'),
});

const submission = createOptions.omit({ onEvent: true }).extend({
  /** The Python source of its function, and of any that this uses. */
  code: z.string(),
  /** What the model is told of it. Default: its docstring. */
  description: z.string().optional(),
  /** It can then be neither deleted nor replaced, but by another that is predefined. */
  predefined: z.boolean().optional(),
});

/** A tool that is written already. */
export interface ToolSubmission extends z.input<typeof submission> {}

/** Validates, tests and registers Python tools. An agent takes it as a handoff, or a `registry`. */
export class Toolsmith implements Delegate {
  readonly name: string;
  readonly description: string;
  /** Its registry, as an agent uses it. */
  readonly library: Library;
  readonly #modelOption: ModelOption | undefined;
  readonly #making: ToolMaking;
  readonly #sandbox: SandboxSource;
  #model: Model | undefined;

  constructor(options: ToolsmithOptions) {
    const parsed = parseOptions(toolsmithOptions, options, 'new Toolsmith');
    const {
      name,
      description,
      registry,
      tools: given,
      model,
      sandbox,
      onProgress,
      ...rest
    } = parsed;
    const tools = given && listTools(given);
    const listener = onProgress ?? progressPrinter(process.stderr);
    const settings = { ...rest, folder: new RegistryFolder(registry.folder, registry) };
    nameTools(tools ?? []);
    this.name = name;
    this.description = description;
    this.#modelOption = options.model;
    this.#sandbox = new SandboxSource(options.sandbox, listener);
    this.#making = {
      ...settings,
      hostTools: tools ?? [],
      sandbox: () => this.#sandbox.get(),
      model: () => (this.#model ??= openModel(options.model, { onProgress: listener })),
    };
    this.library = libraryOf(settings.folder, {
      ...settings,
      ...(model && { model: this.#making.model }),
      ...(sandbox && { sandbox: this.#making.sandbox }),
      ...(tools && { hostTools: tools }),
    });
  }

  /** Every finding in the code, by line. None of it is run. */
  async validate(code: string, { name }: { name?: string } = {}): Promise<ValidatorFinding[]> {
    const source = normaliseSource(parseOptions(z.string(), code, 'toolsmith.validate'));
    return (await validate(this.#making, source, name)).findings;
  }

  /** Registers code as a tool's next version, if it is valid and passes its cases. */
  async submit(given: ToolSubmission): Promise<ToolReport> {
    const { signal, predefined, ...draft } = parseOptions(submission, given, 'toolsmith.submit');
    const kind = predefined ? 'predefined' : 'submitted';
    return this.#submit({ ...draft, origin: { kind } }, signal);
  }

  /** Has the model write a tool and its cases, and shows it each failure until it is registered. */
  async create(
    request: string,
    options: CreateToolOptions = {},
  ): Promise<ToolReport & { attempts: number; usage: Usage }> {
    const text = z.string().trim().min(1, 'say what the tool should do');
    parseOptions(text, request, 'toolsmith.create');
    const { signal, ...wanted } = parseOptions(createOptions, options, 'toolsmith.create');
    if (wanted.name !== undefined) checkName(wanted.name);

    return this.#write({ ...wanted, request }, { signal, onEvent: options.onEvent });
  }

  /**
   * Shows the model a tool's recorded failures and its profile. What it writes is registered if it
   * passes every old case, and either mends one of those failures or is faster side by side.
   */
  async improve(
    name: string,
    options: ImproveToolOptions = {},
  ): Promise<ToolReport & { attempts: number; usage: Usage }> {
    const { folder, hostTools, needsApproval, sandbox } = this.#making;
    const { keepCases = needsApproval, signal } = parseOptions(
      improveOptions,
      options,
      'toolsmith.improve',
    );
    const tool = folder.load(name);
    const why = folder.isPredefined(name)
      ? 'is predefined, so no model may replace it'
      : whyUnusable(tool, await sandbox(), hostTools);
    const plan = why
      ? { ...refusalOf('needs', `${name} ${why}.`), name }
      : await planImprovement(this.#making, tool, { keepCases, signal });
    return isReport(plan) ? { ...plan, attempts: 0, usage: noUsage() } : this.#write(plan, options);
  }

  /**
   * Submits each tool in the text of `registry.export`, and gives a report on each. One that is here
   * already must pass the cases that it has here too.
   */
  async import(text: string, options: z.input<typeof importOptions> = {}): Promise<ToolReport[]> {
    const { signal, fileName } = parseOptions(importOptions, options, 'toolsmith.import');
    const reports: ToolReport[] = [];
    const refused = new Set<string>();
    for (const tool of readBundle(parseOptions(z.string(), text, 'toolsmith.import'), fileName)) {
      const lacked = tool.needs.filter((name) => refused.has(name)).join(' and ');
      const report = lacked
        ? refusalOf('needs', `It calls ${lacked}, which was not imported.`)
        : await this.#importOne(tool, signal);
      if (!['registered', 'passed'].includes(report.status)) refused.add(tool.name);
      reports.push({ ...report, name: tool.name });
    }
    return reports;
  }

  /** Checks a version again. An edit of the active one that passes becomes a new version. */
  async test(
    name: string,
    { version, signal }: { version?: number; signal?: AbortSignal } = {},
  ): Promise<ToolReport> {
    const { folder, hostTools } = this.#making;
    const stored = folder.read(name, version);
    // An edit may have taken the calls out.
    const lacked = stored.edited ? [] : lackedAmong(hostTools, stored.uses);
    if (lacked.length > 0) {
      const message = `${name} calls ${lacked.join(' and ')}, so its cases need the schemas. Add that to \`tools\`, or to --tools. Nothing real is called.`;
      return { ...refusalOf('host-tool', message), name, version: stored.version };
    }

    const kind = folder.isPredefined(name) ? 'predefined' : 'edited';
    const draft: Draft = {
      name,
      code: stored.source,
      tests: stored.tests,
      description: stored.hasOwnDescription ? stored.description : undefined,
      replaceTests: true,
      origin: { kind },
    };
    if (stored.edited && stored.version === folder.find(name)?.version) {
      return this.#submit(draft, signal);
    }

    const examined = await examine(this.#making, draft, signal);
    const report = 'status' in examined ? examined : reportOf(examined, 'passed');
    return { ...report, version: stored.version };
  }

  /** Takes a handoff. Its answer is a sentence on what it registered, or on why it did not. */
  performIn(parent: Run, { runId, signals, task, output, handedOver }: Job): Promise<RunResult> {
    const endingOf: ToolJob['endingOf'] = async (report) => {
      const value = summarise(report);
      const checked = output ? await (await loadSchema(output, 'input')).check(value) : { value };
      return 'value' in checked
        ? { status: 'answered', answer: checked.value }
        : { status: 'step-limit' };
    };
    const request = [task, handedOver?.message].filter(Boolean).join('\n');
    const job = { agent: this.name, request, tests: [], endingOf };
    parent.journal.writer?.hideKeys([apiKeyOf(this.#modelOption)]);
    return parent.nest(this.#settings(runId, signals), (run) => writeTool(run, this.#making, job));
  }

  /** Its model. It calls no other agent. */
  team(): ReturnType<Delegate['team']> {
    return { model: this.#modelOption, colleagues: [] };
  }

  /** Frees its model, and a sandbox that it made. */
  async close(): Promise<void> {
    await Promise.all([this.#sandbox.close(), this.#model?.close()]);
  }

  async #write(job: Omit<ToolJob, 'agent'>, { signal, onEvent }: ImproveToolOptions) {
    const { answer, steps, usage } = await drive(
      new Journal({ onEvent: (event: RunEvent) => isAgentEvent(event) && onEvent?.(event) }),
      this.#settings(randomUUID(), [signal]),
      (run) => writeTool(run, this.#making, { ...job, agent: this.name }),
    );
    if (!isReport(answer)) throw new Error('a run with no store and no budget ends with a report');
    return { ...answer, attempts: steps, usage };
  }

  /** What is here already, with all the same cases, is only tested. */
  async #importOne(shared: SharedTool, signal: AbortSignal | undefined): Promise<ToolReport> {
    const { name, code, tests, description, tags = [] } = shared;
    const { folder } = this.#making;
    const here = unlessDamaged(() => folder.read(name));
    const known = new Set(here?.tests.map(keyOf));
    const isSame =
      here?.source === normaliseSource(code) && tests.every((each) => known.has(keyOf(each)));
    if (isSame && !here.edited) return this.test(name, { signal });

    const report = await this.#submit(
      { name, code, tests, description, origin: { kind: 'imported' } },
      signal,
    );
    if (report.status === 'registered' && !here && tags.length > 0) folder.describe(name, { tags });
    return report;
  }

  #submit(draft: Draft, signal: AbortSignal | undefined): Promise<ToolReport> {
    const run = new Run(new Journal(), this.#settings(randomUUID(), [signal]));
    return checkAndRegister(run, this.#making, 1, draft).finally(() => run.close());
  }

  #settings(runId: string, signals: Job['signals']) {
    return { runId, signals, onApproval: this.#making.onApproval };
  }
}
