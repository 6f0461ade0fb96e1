/** Every command and its flags. A command's code is loaded only when it runs. */

import { Command, Option } from 'commander';
import { AGENT_LANGUAGES } from '../core/language.js';
import { packageVersion } from '../core/paths.js';
import { Exit } from './exit.js';
import {
  AGENT_FLAGS,
  addFlags,
  CONFIG_FLAGS,
  countingNumber,
  DECISION_FLAGS,
  flagsOf,
  MODEL_FLAGS,
  numberIn,
  repeatable,
  SANDBOX_FLAGS,
  STORE_FLAG,
  wholeNumber,
} from './flags.js';
import type { Session } from './session.js';
import { addWorkflowFlags, TEMPORAL_FLAGS, WORKER_STORE_FLAG } from './workflow/workflow-flags.js';

const JSON_FLAG = new Option('--json', 'print the result as one line of JSON');
const SHOW_STEPS = new Option(
  '--verbose',
  'also show reasoning, tool results, timings and all output',
);
const SHOW_STACK = new Option('--verbose', "show an error's stack");
const FILE = repeatable('--file <path>', 'give the code a file');
const OUT = new Option('--out <folder>', 'where to save the files that the code makes');
const APPLY = new Option('--apply', 'apply the changes to the workspace without asking');
const CONVERSATION = new Option(
  '--conversation <id>',
  'go on with the conversation of this name, or begin it',
);
const REGISTRY = [
  new Option('--registry <folder>', 'the saved tools to use; by default .codewright/tools'),
  new Option('--no-registry', 'use no saved tools, and make none'),
];

const RUNS_CODE = [...SANDBOX_FLAGS, ...CONFIG_FLAGS];
const HAS_AGENT = [...MODEL_FLAGS, ...AGENT_FLAGS, ...RUNS_CODE];
const RECORDS_RUNS = [STORE_FLAG, ...REGISTRY, ...HAS_AGENT];

/** A command's code, which gets its arguments and then its flags. It may give an exit status. */
type Action = (
  session: Session,
  ...given: Parameters<Parameters<Command['action']>[0]>
) => Promise<unknown>;

/** A command whose action may give an exit status. */
class Program extends Command {
  /** The status that the command which ran gave. It is kept on the root. */
  exitStatus: number = Exit.done;

  override createCommand(name?: string): Program {
    return new Program(name);
  }

  /** Adds a subcommand with these flags. */
  add(usage: string, description: string, ...flags: (Option | Option[])[]): Program {
    // `runs` and `tools` alone list what they hold.
    const command = this.command(usage, { isDefault: usage.startsWith('list') });
    addFlags(command, ...flags);
    return command.description(description);
  }

  /** Sets how the action is loaded. One that gives no status succeeds unless it throws. */
  runs(load: () => Promise<Action>): void {
    this.action(async (...given) => {
      (await import('./terminal/print-result.js')).sendConsoleToStderr();
      const session = new (await import('./session.js')).Session();
      const action = await load();
      const status = await action(session, ...given).finally(() => session.close());
      if (typeof status === 'number') this.#root().exitStatus = status;
    });
  }

  #root(): Program {
    return this.parent instanceof Program ? this.parent.#root() : this;
  }
}

/** Parses the arguments and runs the command. Gives its exit status. */
export async function runProgram(args: string[]): Promise<number> {
  const program = createProgram();
  if (/^[^-].*\s/s.test(args[0] ?? '')) {
    program.error('error: to solve a task, put `run` before it: codewright run "the task"');
  }
  await program.parseAsync(args, { from: 'user' });
  return program.exitStatus;
}

/** The commands, with their arguments and flags. */
export function createProgram(): Program {
  const program = new Program('codewright')
    .description('Agents that act by writing Python, which runs confined.')
    .version(packageVersion())
    // So that a workflow can have a `--version` of its own.
    .enablePositionalOptions()
    .showHelpAfterError('Add --help to see the usage.')
    .exitOverride();

  addTaskCommands(program);
  addWorkflowCommands(program);
  addServerCommands(program);
  addRunsCommands(program.add('runs', 'list, show, delete, prune and export recorded runs'));
  addToolsCommands(program.add('tools', 'make, test and manage saved tools'));
  addCheckingCommands(program);
  return program;
}

function addTaskCommands(program: Program): void {
  const task = [FILE, OUT, APPLY, CONVERSATION, SHOW_STEPS, ...RECORDS_RUNS];

  program
    .add('run', 'solve a task, showing each step, and print the answer', task, JSON_FLAG)
    .argument('<task...>', 'what to do; - reads it from stdin')
    .addOption(
      new Option('--workflow <name>', 'use a built-in workflow, not an agent').choices([
        'code-tool',
      ]),
    )
    .runs(async () => (await import('./run.js')).run);

  const exec =
    'run a script, a notebook or the blocks of a Markdown file in the sandbox with no model';
  program
    .add('exec', exec, FILE, OUT, APPLY, SHOW_STEPS, JSON_FLAG, RUNS_CODE)
    .argument(
      '[file]',
      'Python, shell, JavaScript, TypeScript, Markdown or .ipynb; without it, or as -, stdin',
    )
    .option('--language <name>', "the file's language; by default its extension's, or python")
    .option('--profile', 'show the time that each line of Python took, and the peak memory')
    .addOption(repeatable('--param <name=value>', "a value for a notebook's parameter"))
    .option(
      '--retries <count>',
      'how often to retry a sandbox that fails to start; by default 3',
      wholeNumber,
    )
    .hook('preAction', async (command) => {
      const { backend = 'native', python } = command.opts();
      if (backend !== 'native' || python !== undefined) return;
      (await import('../backends/cpython/probe.js')).probeAhead();
    })
    .runs(async () => (await import('./exec.js')).exec);

  program
    .add('chat', 'talk to an agent that keeps its variables between turns', task)
    .option('--json', "print each turn's result as one line of JSON")
    .runs(async () => (await import('./chat.js')).chat);

  const resume = 'go on with a run that was paused, stopped or killed, with its own flags';
  program
    .add('resume', resume, OUT, APPLY, SHOW_STEPS, JSON_FLAG, DECISION_FLAGS, RECORDS_RUNS)
    .argument('<id>', "the run's id, or its first few characters")
    .runs(async () => (await import('./runs/resume.js')).resume);
}

function addWorkflowCommands(program: Program): void {
  const workflow = program
    .add('workflow', 'run the workflow that a TS or JS file exports, with its input as flags')
    .usage('<file> [options]')
    .allowUnknownOption()
    .allowExcessArguments();
  addWorkflowFlags(workflow);
  workflow.runs(async () => (await import('./workflow/workflow.js')).workflow);

  const concurrency = new Option(
    '--concurrency <count>',
    'how many tasks at once; by default four for each core',
  ).argParser(countingNumber);
  const worker = "take a workflow's tasks from Temporal, until stopped";
  program
    .add('worker', worker, CONFIG_FLAGS, concurrency, WORKER_STORE_FLAG, TEMPORAL_FLAGS)
    .argument('<file>', 'a TS or JS file whose default export is the workflow')
    .runs(async () => (await import('./workflow/worker.js')).worker);
}

function addServerCommands(program: Program): void {
  const serve = 'serve an HTTP API and a web console, until stopped';
  program
    .add('serve', serve, flagsOf('serve'), flagsOf('jwt'), SHOW_STACK, RECORDS_RUNS)
    .addOption(repeatable('--workflow <file>', 'also serve the workflow of this file'))
    .option('--json', 'print { url, token } as one line of JSON, once it listens')
    .runs(async () => (await import('./serve.js')).serve);

  const mcp = 'serve a code interpreter, with your tools, to an MCP host on stdio';
  const size = numberIn({ type: 'integer', minimum: 100 });
  program
    .add('mcp', mcp, FILE, OUT, REGISTRY, SHOW_STACK, RUNS_CODE)
    .addOption(new Option('--language <name>', 'what run_code takes').choices(AGENT_LANGUAGES))
    .option('--max-output <characters>', "how much of a call's output to return", size, 20_000)
    .runs(async () => (await import('./mcp.js')).mcp);
}

function addRunsCommands(runs: Program): void {
  const load = () => import('./runs/runs.js');

  runs
    .add('list', 'list runs, newest first', STORE_FLAG, JSON_FLAG)
    .option('--limit <count>', 'how many; by default 20', countingNumber)
    .option('--before <id>', 'only those older than this run')
    .runs(async () => (await load()).listRuns);

  runs
    .add('show <id>', "show a run's steps, and what it waits for", STORE_FLAG, SHOW_STEPS)
    .option('--json', 'print it and its events as one line of JSON')
    .runs(async () => (await load()).showRun);

  runs
    .add('diff <id>', "print a run's changes to its workspace, for git apply", STORE_FLAG)
    .runs(async () => (await load()).printChanges);

  runs
    .add('apply <id>', "apply a run's changes to its workspace", STORE_FLAG)
    .runs(async () => (await load()).applyChanges);

  runs
    .add('delete <id...>', 'delete runs, with their files and turns of conversations', STORE_FLAG)
    .runs(async () => (await load()).deleteRuns);

  const prune = "remove old runs and earlier steps' states, and make the store's file smaller";
  runs
    .add('prune', prune, STORE_FLAG, JSON_FLAG)
    .option('--older-than <days>', 'delete older runs and whole conversations', wholeNumber)
    .option(
      '--rewind-mb <size>',
      "how much to keep of earlier steps' states; by default 1024",
      wholeNumber,
    )
    .runs(async () => (await load()).pruneRuns);

  runs
    .add(
      'copy <url>',
      'copy a SQLite store into the PostgreSQL database at this URL',
      STORE_FLAG,
      JSON_FLAG,
    )
    .runs(async () => (await import('./runs/copy.js')).copyRuns);

  runs
    .add('export <id>', 'write a run, and the turns before it, as a Jupyter notebook', STORE_FLAG)
    .option('--out <file>', 'a new file to write; by default stdout')
    .runs(async () => (await load()).exportRun);
}

function addToolsCommands(tools: Program): void {
  const browse = () => import('./tools-browse.js');
  const make = () => import('./tools-make.js');

  const folder = new Option(
    '--registry <folder>',
    'where the tools are kept; by default .codewright/tools',
  );
  const browsing = [folder, ...CONFIG_FLAGS];
  const running = [folder, SHOW_STEPS, JSON_FLAG, ...RUNS_CODE];
  const making = [
    new Option('--name <name>', "the tool's name; by default its function's"),
    new Option('--tests <file>', 'a JSON or YAML list of cases that it must pass'),
    new Option('--replace-tests', "drop the active version's cases"),
    ...running,
  ];

  tools
    .add(
      'create <request...>',
      'have the model write, test and register a tool',
      making,
      MODEL_FLAGS,
    )
    .runs(async () => (await make()).createTool);
  tools
    .add(
      'improve <name>',
      'have the model mend or speed up a tool, from its record',
      running,
      MODEL_FLAGS,
    )
    .option('--keep-cases', 'save the calls that it mends as cases, with their data')
    .runs(async () => (await make()).improveTool);
  tools
    .add('add <file>', 'validate, test and register a file of Python', making)
    .option('--predefined', 'protect it from being deleted or replaced')
    .runs(async () => (await make()).addTool);
  tools
    .add(
      'test <name[@version]>',
      "run a tool's cases again; an edit that passes becomes a new version",
      running,
    )
    .runs(async () => (await make()).testTool);
  tools
    .add(
      'run <name[@version]> [input]',
      `call a tool, with arguments such as '{"n": 4}'`,
      FILE,
      OUT,
      running,
    )
    .runs(async () => (await make()).runTool);
  tools
    .add(
      'export [names...]',
      'write tools, with those that they call, as one file; by default all',
      browsing,
    )
    .option('--out <file>', 'where to write it; by default to stdout')
    .runs(async () => (await browse()).exportTools);
  tools
    .add('import <file>', 'validate, test and register the tools in such a file', running)
    .runs(async () => (await make()).importTools);

  const kinds = ['all', 'generated', 'predefined'];
  tools
    .add('list [words...]', 'list the tools, or search them', JSON_FLAG, browsing)
    .addOption(new Option('--kind <kind>', 'only these').choices(kinds))
    .runs(async () => (await browse()).listTools);
  tools
    .add(
      'show <name[@version]>',
      "show a tool's code, cases, versions and use",
      JSON_FLAG,
      browsing,
    )
    .runs(async () => (await browse()).showTool);
  tools
    .add('diff <name>', 'compare two versions of a tool', browsing)
    .argument('[from]', 'a version; by default the one before the active one', wholeNumber)
    .argument('[to]', 'a version; by default the active one', wholeNumber)
    .runs(async () => (await browse()).diffTool);
  tools
    .add('rollback <name>', 'make a version the active one', browsing)
    .argument('<version>', 'its number', wholeNumber)
    .runs(async () => (await browse()).rollBackTool);
  tools
    .add('delete <name>', 'delete all versions of a tool', browsing)
    .runs(async () => (await browse()).deleteTool);
}

function addCheckingCommands(program: Program): void {
  program
    .add(
      'eval',
      'run a set of tasks, and report accuracy, steps, tokens and time',
      SHOW_STACK,
      HAS_AGENT,
    )
    .argument('<file>', "JSONL: lines of { task, expected }, or GSM8K's or HumanEval's")
    .option('--limit <count>', 'take only this many tasks', countingNumber)
    .option('--skip <count>', 'leave out this many from the start', wholeNumber)
    .option(
      '--concurrency <count>',
      'how many tasks at once; by default 4, or 1 for the embedded model',
      numberIn({ type: 'integer', minimum: 1, maximum: 256 }),
    )
    .option('--results <file>', "where each task's result is kept; by default in .codewright/evals")
    .option('--fresh', 'start again, and not from where the last run stopped')
    .option('--no-code', 'ask the model directly, as a baseline')
    .option('--json', "print the summary and each task's result as one line of JSON")
    .runs(async () => (await import('./eval.js')).evalSet);

  const place = ['backend', 'python', 'image', 'network', 'container'];
  const placeFlags = SANDBOX_FLAGS.filter((flag) => place.includes(flag.name()));
  program
    .add('doctor', 'check the sandbox and the model set-up', JSON_FLAG, placeFlags, CONFIG_FLAGS)
    .runs(async () => (await import('./doctor.js')).doctor);
}
