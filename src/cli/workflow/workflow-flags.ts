import { type Command, Option } from 'commander';
import type { TemporalOptions } from '../../workflow/temporal/server.js';
import {
  addFlags,
  CONFIG_FLAGS,
  DECISION_FLAGS,
  type DecisionFlags,
  STORE_FLAG,
} from '../flags.js';

/** The flags that say where Temporal is. */
export interface TemporalFlags {
  temporalAddress?: string;
  temporalNamespace?: string;
  taskQueue?: string;
}

/** The flags that `codewright workflow` has for every workflow. */
export interface WorkflowFlags extends TemporalFlags, DecisionFlags {
  config?: string | false;
  store?: string;
  engine?: 'local' | 'temporal';
  resume?: string;
  interactive?: boolean;
  graph?: boolean;
  verbose?: boolean;
  json?: boolean;
  help?: boolean;
}

/** Declares {@link TemporalFlags}. */
export function addTemporalFlags(command: Command): Command {
  return command
    .option('--temporal-address <host:port>', 'by default TEMPORAL_ADDRESS, or 127.0.0.1:7233')
    .option('--temporal-namespace <name>', 'by default TEMPORAL_NAMESPACE, or default')
    .option('--task-queue <name>', "by default codewright- and the workflow's name");
}

/**
 * Declares {@link WorkflowFlags}. `--help` is an ordinary flag, as its text depends on the file.
 */
export function addWorkflowFlags(command: Command): Command {
  command
    .option('--graph', 'print the graph as Mermaid, and run nothing')
    .option('--interactive', 'stop between phases and iterations to go on, add a message or quit')
    .option('--resume <id>', 'go on with a run that failed, or was paused, stopped or killed');
  addFlags(command, DECISION_FLAGS, STORE_FLAG, CONFIG_FLAGS).addOption(
    new Option('--engine <name>', 'what runs it; by default local').choices(['local', 'temporal']),
  );
  return addTemporalFlags(command)
    .option('--verbose', "also show errors' stacks, and all that agents do")
    .option('--json', 'print the result as one line of JSON')
    .helpOption(false)
    .option('-h, --help', "show this, and after a file the flags of that workflow's input");
}

/** The server and the queue that the flags ask for. */
export function temporalOptionsOf(flags: TemporalFlags): TemporalOptions {
  const { temporalAddress: address, temporalNamespace: namespace, taskQueue } = flags;
  return { address, namespace, taskQueue };
}

/** The same flags as words, for a command that the user is told to run. */
export function temporalWordsOf(flags: TemporalFlags): string[] {
  return Object.entries({
    '--temporal-address': flags.temporalAddress,
    '--temporal-namespace': flags.temporalNamespace,
    '--task-queue': flags.taskQueue,
  }).flatMap(([flag, value]) => (value === undefined ? [] : [flag, value]));
}
