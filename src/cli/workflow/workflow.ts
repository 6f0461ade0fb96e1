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
import type { TemporalOptions } from '../../workflow/temporal/server.js';
import { Workflow, workflowOption } from '../../workflow/workflow.js';
import { InputError } from '../../workflow/workflow-input.js';
import { Exit, UsageError } from '../exit.js';
import type { SandboxFlags } from '../flags.js';
import { completeId, launchOf, openCommandStore } from '../runs/command-store.js';
import { checkDecisionFlags, commandLine, flagFor } from '../runs/follow.js';
import type { Session } from '../session.js';
import { loadConfig } from '../settings.js';
import { print, printJson, resultLines } from '../terminal/print-result.js';
import { type Beginning, followWorkflow } from './follow-workflow.js';
import { addInputFlags } from './input-flags.js';
import {
  addWorkflowFlags,
  type TemporalFlags,
  temporalFlagsOf,
  type WorkflowFlags,
} from './workflow-flags.js';

/** `first` has parsed the `early` flags, and let through those that it does not know. */
export async function workflow(session: Session, early: WorkflowFlags, first: Command) {
  const [path] = first.args;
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
  const inputFlags = addInputFlags(command, schema, first.options);
  const args = first.parent?.args.slice(1);
  const flags = addWorkflowFlags(command).parse(args, { from: 'user' }).opts<WorkflowFlags>();

  if (flags.help) command.help();
  if (flags.graph) {
    const graph = toMermaid(graphOf(definition));
    if (flags.json) printJson({ graph });
    else print(graph);
    return Exit.done;
  }

  if (flags.resume === undefined && typeof schema.type === 'string' && schema.type !== 'object') {
    throw new UsageError(
      `Flags can only give an object, and the input of "${flow.name}" is of type ${schema.type}. Make it a field of one.`,
    );
  }
  const input = inputFlags.read();
  checkFlags(flags, input);
  const beginning = flags.resume === undefined ? { input } : { runId: flags.resume };
  return runWorkflowFile(session, { path, flow, flags }, beginning).catch((cause: unknown) => {
    if (!(cause instanceof InputError)) throw cause;
    const message = `${inputFlags.explain(cause.issues)}. See: ${name} --help`;
    throw new UsageError(message, { cause });
  });
}

function checkFlags(flags: WorkflowFlags, input: object): void {
  const { resume, approve, deny, engine, interactive } = flags;
  const [temporalFlag] = Object.entries(temporalFlagsOf(flags)).find(([, value]) => value) ?? [];
  checkDecisionFlags(flags);

  if (resume === undefined && (approve || deny)) {
    throw new UsageError('--approve and --deny go with --resume.');
  }
  if (resume !== undefined && Object.keys(input).length > 0) {
    throw new UsageError("A resumed run keeps the input that it had. Leave out the input's flags.");
  }
  if (engine !== 'temporal' && temporalFlag) {
    throw new UsageError(`${flagFor(temporalFlag)} goes with --engine temporal.`);
  }
  if (engine === 'temporal' && interactive) {
    throw new UsageError('A run on Temporal has no breaks. Leave out --interactive, or --engine.');
  }
}

/** A file's default export. The file sees `.env`, and runs on the host, unconfined. */
export async function loadWorkflow(path: string, { config }: SandboxFlags): Promise<Workflow> {
  await loadConfig({ config });
  const exported = await importModule(path, 'the workflow').catch((cause: unknown) => {
    if (!messageOf(cause).includes("experimental syntax 'decorators'")) throw cause;
    const advice = 'decorators are read only in TypeScript. Give the file the extension .ts.';
    throw new UsageError(`${path} could not be loaded: ${advice}`, { cause });
  });

  // CommonJS has no `default`.
  const flow = workflowOption.safeParse(Reflect.get(Object(exported), 'default') ?? exported).data;
  // The file may import a project's own install, whose errors this command would not know.
  if (flow) return new Workflow(flow.definition);
  throw new UsageError(
    `${path} has no workflow as its default export. Write: export default workflow({ … }).phase(…).`,
  );
}

/** The server, the queue and the store that the flags ask for. There is a store only if one is named. */
export async function temporalOptionsOf(
  session: Session,
  flags: TemporalFlags & { store?: string },
): Promise<TemporalOptions> {
  const { temporalAddress: address, temporalNamespace: namespace, taskQueue } = flags;
  const isNamed = flags.store !== undefined || process.env.CODEWRIGHT_STORE;
  const store = isNamed ? await openCommandStore(session, flags) : undefined;
  return { address, namespace, taskQueue, store };
}

/** Runs a loaded workflow on the engine that the flags ask for. Gives the exit status. */
export async function runWorkflowFile(
  session: Session,
  { path, flow, flags }: { path: string; flow: Workflow; flags: WorkflowFlags },
  beginning: Beginning,
): Promise<number> {
  const { config, interactive } = flags;
  const temporal = flags.engine === 'temporal' && { ...temporalFlagsOf(flags), store: flags.store };
  const place = temporal ? { engine: flags.engine, ...temporal } : { store: flags.store };
  const terminal = {
    flow,
    flags,
    resume: (resume: string) =>
      commandLine(['workflow', path], { resume, ...place, config, interactive }),
    print: (results: Record<string, unknown>) => print(...resultLines(results)),
  };

  if (temporal) {
    const { temporalEngine } = await import('../../workflow/temporal/temporal-engine.js');
    const engine = temporalEngine(await temporalOptionsOf(session, flags));
    const workerCommand = commandLine(['worker', path], temporal);
    return followWorkflow(session.screen, { ...terminal, engine, workerCommand }, beginning);
  }

  const store = await openCommandStore(session, flags, { ifThere: 'runId' in beginning });
  const { storage } = store;
  storage.launch = { ...launchOf({ config }), workflowFile: resolve(path) };
  const whole =
    'runId' in beginning ? { runId: await completeId(storage, beginning.runId) } : beginning;
  return followWorkflow(session.screen, { ...terminal, store }, whole);
}
