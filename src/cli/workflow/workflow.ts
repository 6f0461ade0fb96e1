/**
 * `codewright workflow`. Its flags depend on the file, so the arguments are parsed again once that
 * is loaded.
 */
import { Command } from 'commander';
import { printable } from '../../core/text.js';
import { loadSchema } from '../../tools/schema.js';
import { definitionIn, graphOf } from '../../workflow/definition.js';
import { toMermaid } from '../../workflow/graph/mermaid.js';
import { InputError } from '../../workflow/workflow-input.js';
import { Exit, UsageError } from '../exit.js';
import { checkDecisionFlags } from '../runs/decisions.js';
import { commandLine } from '../runs/resume-advice.js';
import { InputFlags } from './input-flags.js';
import { loadWorkflow } from './load-workflow.js';
import { runWorkflowFile } from './workflow-file.js';
import { addWorkflowFlags, temporalWordsOf, type WorkflowFlags } from './workflow-flags.js';

/** `first` has parsed `args` without the file, and let through the flags that it does not know. */
export async function workflow(first: Command, args: string[]): Promise<number> {
  const [path] = first.args;
  const early = first.opts<WorkflowFlags>();
  if (path === undefined && early.help) first.help();
  if (path === undefined || path.startsWith('-')) {
    throw new UsageError("Give the workflow's file first: codewright workflow FILE [flags].");
  }

  const flow = await loadWorkflow(path, early);
  const definition = definitionIn(flow);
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
