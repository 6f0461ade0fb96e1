import { type Command, InvalidArgumentError, Option } from 'commander';
import type { AgentOptions } from '../agent/options.js';
import { BACKEND_NAMES, type SandboxOptions } from '../backends/options.js';
import { AGENT_LANGUAGES } from '../core/language.js';
import { UsageError } from './exit.js';

/** The flags of every command that runs code. */
export interface SandboxFlags {
  config?: string | false;
  file?: string[];
  tools?: string[];
  out?: string;
  backend?: SandboxOptions['backend'];
  package?: string[];
  python?: string;
  mount?: string[];
  workDir?: string;
  image?: string;
  container?: string;
  network?: string;
  allowLanguage?: string[];
  denyLanguage?: string[];
  timeout?: number;
  memory?: number;
  disk?: number;
  verbose?: boolean;
  json?: boolean;
}

/** The flags of every command that calls a model. */
export interface AgentFlags extends SandboxFlags {
  agent?: string;
  store?: string;
  registry?: string | false;
  conversation?: string;
  model?: string;
  baseUrl?: string;
  instructions?: string;
  language?: AgentOptions['language'];
  maxSteps?: number;
  images?: boolean;
  workflow?: 'code-tool';
}

/** The flags that decide the calls of a paused run. */
export interface DecisionFlags {
  approve?: boolean;
  deny?: boolean;
  reason?: string;
  call?: string[];
}

/** What `--verbose` does where a command shows its work. */
export const SHOWS_STEPS = 'also show reasoning, tool results, timings and all output';
/** What it does elsewhere. */
export const SHOWS_STACK = "show an error's stack";

/** Declares {@link DecisionFlags}. */
export function addDecisionFlags(command: Command): Command {
  return command
    .addOption(new Option('--approve', 'allow the calls that wait').conflicts('deny'))
    .option('--deny', 'refuse them')
    .option('--reason <text>', 'what the code is told of a refusal')
    .option('--call <id>', 'decide only this call; repeatable', collect);
}

/** Declares the flags that say which settings are read. */
export function addConfigFlags(command: Command): Command {
  return command
    .option('--config <path>', 'the settings file; by default ./codewright.yaml, if it is there')
    .option('--no-config', 'read neither codewright.yaml nor .env');
}

/** Declares the flags that say where code runs. */
export function addBackendFlags(command: Command): Command {
  return addConfigFlags(command)
    .addOption(new Option('--backend <name>', 'where the code runs').choices(BACKEND_NAMES))
    .option('--python <path>', 'the interpreter or environment to use, with its packages')
    .option('--image <name>', 'run in a new Docker container from this image')
    .option('--network <name>', "give that container a network, such as Docker's own bridge")
    .option('--container <name>', 'run in this running container, or Compose PROJECT/SERVICE');
}

/** Declares {@link SandboxFlags}. */
export function addSandboxFlags(command: Command, verbose = SHOWS_STEPS): Command {
  return addBackendFlags(command)
    .option('--tools <module>', 'a TS or JS module that exports tools; repeatable', collect)
    .option('--package <name>', 'a Python package to install; repeatable', collect)
    .option(
      '--mount <path[:target]>',
      'let the code read a file or folder in place; repeatable',
      collect,
    )
    .option('--work-dir <folder>', 'the working folder, for the local and docker backends')
    .option('--allow-language <name>', 'run only code in this language; repeatable', collect)
    .addOption(
      new Option('--deny-language <name>', 'refuse this language; repeatable')
        .argParser(collect)
        .conflicts('allowLanguage'),
    )
    .option('--timeout <seconds>', 'the time limit of each cell', positiveNumber)
    .option('--memory <mb>', 'the memory limit', positiveNumber)
    .option('--disk <mb>', 'the limit on files', positiveNumber)
    .option('--verbose', verbose);
}

/** What `--out` means, where code makes files. */
export const OUT_FLAG = 'where to save the files that the code makes';

/** Declares `--file`. */
export function addFileFlag(command: Command): Command {
  return command.option('--file <path>', 'give the code a file; repeatable', collect);
}

/** Declares `--store`. */
export function addStoreFlag(command: Command): Command {
  return command.option(
    '--store <path>',
    'where runs are recorded; by default .codewright/runs.db',
  );
}

/** Declares the flags that name a model. */
export function addModelFlags(command: Command): Command {
  return command
    .option('--model <name>', 'such as openai/gpt-4o-mini, ollama/qwen2.5-coder or local')
    .option('--base-url <url>', 'an OpenAI-compatible server; its key is CODEWRIGHT_API_KEY');
}

/** `--language`, where it is one that a model can be told to write. */
export function languageOption(description: string): Option {
  return new Option('--language <name>', description).choices(AGENT_LANGUAGES);
}

/** Declares {@link AgentFlags}. */
export function addAgentFlags(command: Command): Command {
  return addBehaviourFlags(addKeepingFlags(command).option('--out <folder>', OUT_FLAG));
}

/** Declares where an agent keeps its runs and its tools. */
export function addKeepingFlags(command: Command): Command {
  return addStoreFlag(command)
    .option(
      '--registry <folder>',
      'the saved tools to use and add to; by default .codewright/tools',
    )
    .option('--no-registry', 'use no saved tools, and make none');
}

/** Declares those of {@link AgentFlags} that say how an agent works, and not what it keeps. */
export function addBehaviourFlags(command: Command, verbose?: string): Command {
  addModelFlags(command)
    .option('--agent <name>', 'which agent of codewright.yaml gets the task')
    .option('--instructions <text>', 'added to the system prompt')
    .addOption(languageOption('what the model writes'))
    .option('--max-steps <count>', 'the most replies for a task', countingNumber)
    .option('--images', 'show the model the pictures that its code makes');
  return addSandboxFlags(command, verbose);
}

/** The sandbox that the flags ask for. */
export function sandboxOptionsOf(flags: SandboxFlags): SandboxOptions {
  const { backend, python, workDir, image, network, timeout, memory, disk } = flags;
  const mounts = flags.mount?.map(splitMount);
  const limits = { timeoutMs: timeout && timeout * 1000, memoryMb: memory, diskMb: disk };
  const [project, service] = flags.container?.split(/(?<=.)\/(.*)/s) ?? [];
  const container = project && service ? { project, service } : flags.container;
  const policy = {
    languages: flags.denyLanguage ? { deny: flags.denyLanguage } : flags.allowLanguage,
  };
  return {
    backend,
    packages: flags.package,
    python,
    mounts,
    workDir,
    image,
    network,
    container,
    limits,
    policy,
  };
}

/** The agent that the flags ask for, but for its tools. */
export function agentOptionsOf(flags: AgentFlags): AgentOptions {
  const { instructions, language, maxSteps, images } = flags;
  return {
    model: modelOf(flags),
    instructions,
    language,
    maxSteps,
    images,
    sandbox: sandboxOptionsOf(flags),
  };
}

function modelOf({ model, baseUrl }: AgentFlags): AgentOptions['model'] {
  if (baseUrl === undefined) return model;
  const name = model ?? process.env.CODEWRIGHT_MODEL;
  if (!name) throw new UsageError('--base-url needs --model, with the name that the server knows.');
  return { name, baseUrl, apiKey: process.env.CODEWRIGHT_API_KEY || undefined };
}

/** A `--mount` as the `mounts` option takes it. */
export function splitMount(given: string): string | { source: string; target: string } {
  // Two characters first, so that a Windows drive is not taken for a source.
  const [, source, target] = /^(.{2,}|\.):(\/.*)$/s.exec(given) ?? [];
  return source && target ? { source, target } : given;
}

/** Parses a flag that can be repeated. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function positiveNumber(text: string): number {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError('Give a number above 0.');
}

/** Parses a flag that counts something of which there must be one. */
export function countingNumber(text: string): number {
  if (/^0*[1-9]\d*$/.test(text)) return wholeNumber(text);
  throw new InvalidArgumentError('Give a whole number above 0.');
}

/** Parses a flag that counts something. */
export function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('Give a whole number, such as 0 or 3.');
  if (Number.isSafeInteger(Number(text))) return Number(text);
  throw new InvalidArgumentError('Give a smaller number.');
}
