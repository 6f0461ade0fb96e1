import { type Command, Option } from 'commander';
import {
  type AgentFlags,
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
export interface WorkflowFlags
  extends TemporalFlags,
    DecisionFlags,
    Pick<AgentFlags, 'config' | 'store' | 'verbose' | 'json'> {
  engine?: 'local' | 'temporal';
  resume?: string;
  interactive?: boolean;
  graph?: boolean;
  help?: boolean;
}

/** Declares {@link TemporalFlags}. */
export const TEMPORAL_FLAGS = [
  new Option('--temporal-address <host:port>', 'by default TEMPORAL_ADDRESS, or 127.0.0.1:7233'),
  new Option('--temporal-namespace <name>', 'by default TEMPORAL_NAMESPACE, or default'),
  new Option('--task-queue <name>', "by default codewright- and the workflow's name"),
];

/** A worker's `--store`. Workers seldom share a folder, so it has no default file. */
export const WORKER_STORE_FLAG = new Option(
  '--store <place>',
  "where runs' large values are kept: a postgres:// URL, or a file; by default CODEWRIGHT_STORE, or none",
);

/** Declares {@link WorkflowFlags}. `--help` is an ordinary flag, as its text depends on the file. */
export function addWorkflowFlags(command: Command): Command {
  command
    .option('--graph', 'print the graph as Mermaid, and run nothing')
    .option('--interactive', 'stop between phases and iterations to go on, add a message or quit')
    .option('--resume <id>', 'go on with a run that failed, or was paused, stopped or killed');
  const engine = new Option('--engine <name>', 'what runs it; by default local');
  engine.choices(['local', 'temporal']);
  return addFlags(command, DECISION_FLAGS, STORE_FLAG, CONFIG_FLAGS, engine, TEMPORAL_FLAGS)
    .option('--verbose', "also show errors' stacks, and all that agents do")
    .option('--json', 'print the result as one line of JSON')
    .helpOption(false)
    .option('-h, --help', "show this, and after a file the flags of that workflow's input");
}

/** Those flags alone, for a command that the user is told to run. */
export function temporalFlagsOf({ temporalAddress, temporalNamespace, taskQueue }: TemporalFlags) {
  return { temporalAddress, temporalNamespace, taskQueue };
}
