import { Command, Option } from 'commander';
import { packageVersion } from '../core/paths.js';
import { addEvalFlags } from './eval/eval-command.js';
import { Exit } from './exit.js';
import {
  addAgentFlags,
  addBackendFlags,
  addConfigFlags,
  addDecisionFlags,
  addFileFlag,
  addSandboxFlags,
  addStoreFlag,
  countingNumber,
  OUT_FLAG,
  SHOWS_STEPS,
  wholeNumber,
} from './flags.js';
import { addMcpCommand } from './mcp/mcp-command.js';
import { addServeCommand } from './serve/serve-command.js';
import { addToolsCommands } from './tools/tools-commands.js';
import { addTemporalFlags, addWorkflowFlags } from './workflow/workflow-flags.js';

/** Parses the arguments and runs the command. Gives its exit status. */
export async function runProgram(args: string[]): Promise<number> {
  const program = new Command('codewright')
    .description('Agents that act by writing Python, which runs confined.')
    .version(packageVersion())
    // So that a workflow can have a `--version` of its own.
    .enablePositionalOptions()
    .showHelpAfterError('Add --help to see the usage.')
    .exitOverride();
  let exitCode: number = Exit.done;

  addTaskFlags(program.command('run'))
    .description('solve a task, showing each step, and print the answer')
    .argument('<task...>', 'what to do; - reads it from stdin')
    .addOption(
      new Option('--workflow <name>', 'use a built-in workflow, not an agent').choices([
        'code-tool',
      ]),
    )
    .option('--json', 'print the result as one line of JSON')
    .action(async (words, flags) => {
      exitCode = await (await import('./agent/run.js')).run(words.join(' '), flags);
    });

  addSandboxFlags(addFileFlag(program.command('exec')))
    .description('run a script, or the blocks of a Markdown file, in the sandbox with no model')
    .argument(
      '[file]',
      'Python, shell, JavaScript, TypeScript or Markdown; without it, or as -, stdin',
    )
    .option('--language <name>', "which of those it is; by default its extension's, or python")
    .option('--out <folder>', OUT_FLAG)
    .option('--retries <count>', 'how often to retry a sandbox that fails to start', wholeNumber)
    .option('--json', 'print the result as one line of JSON')
    .action(async (script, flags) => {
      exitCode = await (await import('./exec.js')).exec(script, flags);
    });

  addTaskFlags(program.command('chat'))
    .description('talk to an agent that keeps its variables between turns')
    .option('--json', "print each turn's result as one line of JSON")
    .action(async (flags) => {
      exitCode = await (await import('./agent/chat.js')).chat(flags);
    });

  addDecisionFlags(addAgentFlags(program.command('resume')))
    .description('go on with a run that was paused, stopped or killed, with its own flags')
    .argument('<id>', "the run's id, or its first few characters")
    .option('--json', 'print the result as one line of JSON')
    .action(async (id, flags) => {
      exitCode = await (await import('./runs/resume.js')).resume(id, flags);
    });

  addWorkflowFlags(program.command('workflow'))
    .description('run the workflow that a TS or JS file exports, with its input as flags')
    .usage('<file> [options]')
    .allowUnknownOption()
    .allowExcessArguments()
    .action(async (_flags, command) => {
      exitCode = await (await import('./workflow/workflow.js')).workflow(command, args.slice(1));
    });

  addConfigFlags(addTemporalFlags(program.command('worker')))
    .description("take a workflow's tasks from Temporal, until stopped")
    .argument('<file>', 'a TS or JS file whose default export is the workflow')
    .option(
      '--concurrency <count>',
      'how many tasks at once; by default four for each core',
      countingNumber,
    )
    .action(async (path, flags) => {
      exitCode = await (await import('./workflow/worker.js')).worker(path, flags);
    });

  addServeCommand(program.command('serve'));

  addRunsCommands(
    program.command('runs').description('list, show, delete, prune and export recorded runs'),
  );

  addToolsCommands(
    program.command('tools').description('make, test and manage saved tools'),
    (code) => {
      exitCode = code;
    },
  );

  addMcpCommand(program.command('mcp'));

  addEvalFlags(program.command('eval'))
    .description('run a set of tasks, and report accuracy, steps, tokens and time')
    .argument('<file>', "JSONL: lines of { task, expected }, or GSM8K's or HumanEval's")
    .action(async (path, flags) => {
      exitCode = await (await import('./eval/eval.js')).evalSet(path, flags);
    });

  addBackendFlags(program.command('doctor'))
    .description('check the sandbox and the model set-up')
    .option('--json', 'print the findings as one line of JSON')
    .action(async (flags) => {
      exitCode = await (await import('./doctor.js')).doctor(flags);
    });

  if (/^[^-].*\s/s.test(args[0] ?? '')) {
    program.error('error: to solve a task, put `run` before it: codewright run "the task"');
  }
  await program.parseAsync(args, { from: 'user' });
  return exitCode;
}

function addTaskFlags(command: Command): Command {
  const about = 'go on with the conversation of this name, or begin it';
  return addAgentFlags(addFileFlag(command).option('--conversation <id>', about));
}

/** These succeed or throw. */
function addRunsCommands(runs: Command): void {
  const add = (name: string, options?: { isDefault: boolean }) =>
    addStoreFlag(runs.command(name, options));
  const load = () => import('./runs/runs.js');

  add('list', { isDefault: true })
    .description('list runs, newest first')
    .option('--limit <count>', 'how many; by default 20', countingNumber)
    .option('--before <id>', 'only those older than this run')
    .option('--json', 'print them as one line of JSON')
    .action(async (flags) => (await load()).listRuns(flags));

  add('show <id>')
    .description("show a run's steps, and what it waits for")
    .option('--verbose', SHOWS_STEPS)
    .option('--json', 'print it and its events as one line of JSON')
    .action(async (id, flags) => (await load()).showRun(id, flags));

  add('delete <id...>')
    .description('delete runs, with their files and their turns of conversations')
    .action(async (ids, flags) => (await load()).deleteRuns(ids, flags));

  add('prune')
    .description("remove old runs and earlier steps' states, and make the store's file smaller")
    .option(
      '--older-than <days>',
      'delete the runs and whole conversations that are older',
      wholeNumber,
    )
    .option(
      '--rewind-mb <size>',
      "how much to keep of earlier steps' states; by default 1024",
      wholeNumber,
    )
    .option('--json', 'print what was removed as one line of JSON')
    .action(async (flags) => (await load()).pruneRuns(flags));

  add('export <id>')
    .description('write a run as a Jupyter notebook')
    .option('--out <file>', 'a new file to write; by default stdout')
    .action(async (id, flags) => (await load()).exportRun(id, flags));
}
