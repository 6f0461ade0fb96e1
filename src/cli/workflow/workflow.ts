/**
 * `codewright workflow`. Its flags depend on the file, so the arguments are parsed again once that
 * is loaded.
 */

import { resolve } from 'node:path';
import { Command } from 'commander';
import { importModule } from '../../config/user-modules.js';
import { messageOf } from '../../core/errors.js';
import { printable } from '../../core/text.js';
import { loadSchema } from '../../tools/schema.js';
import { graphOf } from '../../workflow/definition.js';
import { toMermaid } from '../../workflow/graph.js';
import { Workflow, workflowOption } from '../../workflow/workflow.js';
import { InputError } from '../../workflow/workflow-input.js';
import { Exit, UsageError } from '../exit.js';
import type { SandboxFlags } from '../flags.js';
import { launchOf, openCommandStore } from '../runs/command-store.js';
import { checkDecisionFlags, commandLine } from '../runs/resume-advice.js';
import { loadConfig } from '../settings.js';
import { printResults, sendConsoleToStderr } from '../terminal/print-result.js';
import { Screen } from '../terminal/screen.js';
import { type Beginning, followWorkflow } from './follow-workflow.js';
import { InputFlags } from './input-flags.js';
import {
  addWorkflowFlags,
  temporalOptionsOf,
  temporalWordsOf,
  type WorkflowFlags,
} from './workflow-flags.js';

/** `first` has parsed `args` without the file, and let through the flags that it does not know. */
export async function workflow(first: Command, args: string[]): Promise<number> {
  const [path] = first.args;
  const early = first.opts<WorkflowFlags>();
  if (path === undefined && early.help) first.help();
  if (path === undefined || path.startsWith('-')) {
    throw new UsageError("Give the workflow's file first: codewright workflow FILE [flags].");
  }

  const flow = await loadWorkflow(path, early);
  const { definition } = flow;
  const schema = definition.input ? (await loadSchema(definition.input, 'input')).json : {};
  const name = commandLine(['workflow', path]);
  const command = new Command(name)
    .copyInheritedSettings(first)
    .allowExcessArguments(false)
    .description(printable(definition.description ?? `Runs the workflow "${flow.name}".`))
    .usage('[options]')
    .argument('<file>');
  const inputFlags = new InputFlags(command, schema, first.options);
  const flags = addWorkflowFlags(command).parse(args, { from: 'user' }).opts<WorkflowFlags>();

  if (flags.help) command.help();
  if (flags.graph) {
    const graph = toMermaid(graphOf(definition));
    process.stdout.write(`${flags.json ? JSON.stringify({ graph }) : graph}\n`);
    return Exit.done;
  }

  if (flags.resume === undefined && typeof schema.type === 'string' && schema.type !== 'object') {
    throw new UsageError(
      `Flags can only give an object, and the input of "${flow.name}" is of type ${schema.type}. Make it a field of one.`,
    );
  }
  const { input } = inputFlags;
  checkFlags(flags, input);
  const beginning = flags.resume === undefined ? { input } : { runId: flags.resume };
  return runWorkflowFile({ path, flow, flags }, beginning).catch((cause: unknown) => {
    if (!(cause instanceof InputError)) throw cause;
    const message = `${inputFlags.explain(cause.issues)}. See: ${name} --help`;
    throw new UsageError(message, { cause });
  });
}

function checkFlags(flags: WorkflowFlags, input: object): void {
  const { resume, approve, deny, engine, interactive, store } = flags;
  const [temporalFlag] = temporalWordsOf(flags);
  checkDecisionFlags(flags);

  if (resume === undefined && (approve || deny)) {
    throw new UsageError('--approve and --deny go with --resume.');
  }
  if (resume !== undefined && Object.keys(input).length > 0) {
    throw new UsageError("A resumed run keeps the input that it had. Leave out the input's flags.");
  }
  if (engine !== 'temporal' && temporalFlag) {
    throw new UsageError(`${temporalFlag} goes with --engine temporal.`);
  }
  if (engine === 'temporal' && interactive) {
    throw new UsageError('A run on Temporal has no breaks. Leave out --interactive, or --engine.');
  }
  if (engine === 'temporal' && store !== undefined) {
    throw new UsageError('A run on Temporal is kept by its server. Leave out --store.');
  }
}

/** A file's default export. The file sees `.env`, and runs on the host, unconfined. */
export async function loadWorkflow(
  path: string,
  { config }: Pick<SandboxFlags, 'config'>,
): Promise<Workflow> {
  sendConsoleToStderr();
  await loadConfig({ config });
  const exported = await importModule(path, 'the workflow').catch((cause: unknown) => {
    if (!messageOf(cause).includes("experimental syntax 'decorators'")) throw cause;
    const advice = 'decorators are read only in TypeScript. Give the file the extension .ts.';
    throw new UsageError(`${path} could not be loaded: ${advice}`, { cause });
  });

  // CommonJS has no `default`.
  const flow = workflowOption.safeParse(Reflect.get(Object(exported), 'default') ?? exported).data;
  if (flow) return new Workflow(flow.definition);
  throw new UsageError(
    `${path} has no workflow as its default export. Write: export default workflow({ … }).phase(…).`,
  );
}

/** A loaded workflow, and the flags that it is run with. */
export interface WorkflowFile {
  path: string;
  flow: Workflow;
  flags: WorkflowFlags;
}

/** Gives the exit status. */
export async function runWorkflowFile(file: WorkflowFile, beginning: Beginning): Promise<number> {
  const { path, flow, flags } = file;
  const screen = new Screen();
  const resumeCommand = (runId: string) =>
    commandLine(['workflow', path, '--resume', runId, ...wordsToResume(flags)]);
  const terminal = { flow, flags, screen, resumeCommand, print: printResults };

  if (flags.engine === 'temporal') {
    const { temporalEngine } = await import('../../workflow/temporal/temporal-engine.js');
    const engine = temporalEngine(temporalOptionsOf(flags));
    const workerCommand = commandLine(['worker', path, ...temporalWordsOf(flags)]);
    return followWorkflow({ ...terminal, engine, workerCommand }, beginning);
  }

  const store = await openCommandStore(flags, { ifThere: 'runId' in beginning });
  try {
    const { storage } = store;
    storage.launch = { ...launchOf({ config: flags.config }), workflowFile: resolve(path) };
    const whole = 'runId' in beginning ? { runId: storage.complete(beginning.runId) } : beginning;
    return await followWorkflow({ ...terminal, store }, whole);
  } finally {
    await store.close();
  }
}

function wordsToResume(flags: WorkflowFlags): string[] {
  const { engine, store, config, interactive } = flags;
  return [
    ...(engine === 'temporal' ? ['--engine', engine, ...temporalWordsOf(flags)] : []),
    ...(store ? ['--store', store] : []),
    ...(config ? ['--config', config] : []),
    ...(config === false ? ['--no-config'] : []),
    ...(interactive ? ['--interactive'] : []),
  ];
}
