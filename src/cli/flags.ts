/** The flags that commands share, and the library's options that they come to. */
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { AgentOptions } from '../agent/options.js';
import type { SandboxOptions } from '../backends/options.js';
import { UsageError } from './exit.js';
import { OPTIONS } from './options.generated.js';

/**
 * The options that have a flag, and any note to add to its help. The rest follows from the option's
 * schema, by `npm run reference`. A flag in `<seconds>` sets an option in milliseconds.
 */
const FLAG_OF: { [Name in keyof typeof OPTIONS]?: [usage: string, note?: string] } = {
  'agent.instructions': ['--instructions <text>'],
  'agent.language': ['--language <name>'],
  'agent.maxSteps': ['--max-steps <count>', 'by default 30, or fewer for a small context'],
  'agent.calling': ['--calling <mode>'],
  'agent.skills': ['--skills <folder>'],
  'agent.images': ['--images', 'by default if it takes them'],

  'sandbox.backend': ['--backend <name>'],
  'sandbox.jail': ['--jail <name>'],
  'sandbox.packages': ['--package <name>'],
  'sandbox.python': ['--python <path>'],
  'sandbox.mounts': ['--mount <path[:target]>'],
  'sandbox.workDir': ['--work-dir <folder>'],
  'sandbox.image': ['--image <name>'],
  'sandbox.network': ['--network <name>', 'this flag names a Docker network'],
  'sandbox.container': ['--container <name>', 'write a service as PROJECT/SERVICE'],
  'sandbox.timeZone': ['--time-zone <name>', 'by default yours'],
  'sandbox.limits.timeoutMs': ['--timeout <seconds>'],
  'sandbox.limits.memoryMb': ['--memory <mb>'],
  'sandbox.limits.diskMb': ['--disk <mb>'],

  'serve.port': ['--port <number>'],
  'serve.host': ['--host <address>'],
  'serve.token': ['--token <text>', 'by default CODEWRIGHT_TOKEN, or a new one'],
  'serve.allowedHosts': ['--allow-host <name>'],
  'serve.allowedOrigins': ['--allow-origin <url>'],
  'serve.limits.concurrentRuns': ['--concurrency <count>'],
  'serve.limits.queuedRuns': ['--queue <count>'],
  'serve.limits.uploadMb': ['--upload <mb>'],
  'serve.limits.perUser.concurrentRuns': ['--user-concurrency <count>'],
  'serve.limits.perUser.tokensPerDay': ['--user-tokens <count>'],
  'serve.drainMs': ['--drain <seconds>'],

  'jwt.jwks': ['--jwks <url>'],
  'jwt.issuer': ['--issuer <text>'],
  'jwt.audience': ['--audience <text>'],
  'jwt.adminRole': ['--admin-role <name>'],
};

/** The flags of every command that runs code, as far as commands read them by name. */
export interface SandboxFlags
  extends Pick<SandboxOptions, 'backend' | 'python' | 'workDir' | 'image'> {
  config?: string | false;
  file?: string[];
  tools?: string[];
  out?: string;
  mount?: string[];
  workspace?: string;
  workspaceInclude?: string[];
  workspaceExclude?: string[];
  apply?: boolean;
  env?: string[];
  network?: string;
  allowNet?: string[];
  askNet?: string[];
  netHeader?: string[];
  allowInstall?: string[];
  container?: string;
  allowLanguage?: string[];
  denyLanguage?: string[];
  timeout?: number;
  verbose?: boolean;
  json?: boolean;
}

/** The flags of every command that calls a model, as far as commands read them by name. */
export interface AgentFlags
  extends SandboxFlags,
    Pick<AgentOptions, 'language' | 'maxSteps' | 'images' | 'calling' | 'skills'> {
  instructions?: string;
  agent?: string;
  store?: string;
  registry?: string | false;
  conversation?: string;
  model?: string;
  baseUrl?: string;
  workflow?: 'code-tool';
}

/** The flags that decide the calls of a paused run. */
export interface DecisionFlags {
  approve?: boolean;
  deny?: boolean;
  reason?: string;
  call?: string[];
}

/** What a flag needs of an option's schema, in JSON Schema's words. */
interface OptionFacts {
  help?: string;
  type?: string;
  enum?: string[];
  default?: string | number;
  minimum?: number;
  exclusiveMinimum?: number;
  maximum?: number;
}

/** Gives the parser of a flag that takes a number. */
export function numberIn({ type, minimum, exclusiveMinimum, maximum }: OptionFacts) {
  return (text: string): number => {
    const number = text.trim() ? Number(text) : Number.NaN;
    const isWhole = type === 'integer';
    const isTooLow = number < (minimum ?? -Infinity) || number <= (exclusiveMinimum ?? -Infinity);
    if (Number.isNaN(number) || isTooLow || (isWhole && !/^\d+$/.test(text))) {
      const floor = minimum === undefined ? `above ${exclusiveMinimum}` : `of at least ${minimum}`;
      throw new InvalidArgumentError(`Give a ${isWhole ? 'whole ' : ''}number ${floor}.`);
    }
    const most = maximum ?? (isWhole ? Number.MAX_SAFE_INTEGER : Infinity);
    if (number > most) throw new InvalidArgumentError(`Give at most ${most}.`);
    return number;
  };
}

/** Parses a flag that counts something. */
export const wholeNumber = numberIn({ type: 'integer', minimum: 0 });

/** Parses a flag that counts something of which there must be one. */
export const countingNumber = numberIn({ type: 'integer', minimum: 1 });

/** A flag whose values are gathered in a list. */
export function repeatable(usage: string, help: string): Option {
  return new Option(usage, `${help}; repeatable`).argParser<string[]>((value, earlier = []) => [
    ...earlier,
    value,
  ]);
}

const facts = new Map<string, OptionFacts>(Object.entries(OPTIONS));

const optionFlags = Object.entries(FLAG_OF).map(([name, [usage, note]]) => {
  const [owner, ...path] = name.split('.');
  const option = facts.get(name) ?? {};
  const scale = usage.endsWith('<seconds>') ? 1000 : 1;
  const usual = typeof option.default === 'number' ? option.default / scale : option.default;
  const parts = [option.help, note, usual !== undefined && `by default ${usual}`];
  const help = parts.filter(Boolean).join('; ');

  const flag = option.type === 'array' ? repeatable(usage, help) : new Option(usage, help);
  if (option.enum) flag.choices(option.enum);
  if (option.type === 'number' || option.type === 'integer') flag.argParser(numberIn(option));
  return { owner, path, scale, flag };
});

type Owner = 'agent' | 'sandbox' | 'serve' | 'jwt';

/** The flags that set the options of an agent, a sandbox or the server. */
export function flagsOf(owner: Owner): Option[] {
  return optionFlags.filter((each) => each.owner === owner).map(({ flag }) => flag);
}

/** The options that those flags set. The library checks them, as it does any. */
export function optionsOf(owner: Owner, flags: object): object {
  const options = {};
  for (const { path, scale, flag } of optionFlags.filter((each) => each.owner === owner)) {
    const given: unknown = Reflect.get(flags, flag.attributeName());
    setAt(options, path, typeof given === 'number' ? given * scale : given);
  }
  return options;
}

function setAt(target: object, [key = '', ...below]: string[], value: unknown): void {
  const inner = Reflect.get(target, key) ?? {};
  if (below.length > 0) setAt(inner, below, value);
  Reflect.set(target, key, below.length > 0 ? inner : value);
}

/** The sandbox that the flags ask for. */
export function sandboxOptionsOf(flags: SandboxFlags): SandboxOptions {
  const { mount, env, container, allowLanguage, denyLanguage } = flags;
  const [project, service] = container?.split(/(?<=.)\/(.*)/s) ?? [];
  return {
    ...optionsOf('sandbox', flags),
    mounts: mount?.map(splitMount),
    workspace: workspaceOf(flags),
    env: env && Object.fromEntries(env.map(splitVariable)),
    network: networkOf(flags),
    installs: flags.allowInstall?.includes('*') || flags.allowInstall,
    container: project && service ? { project, service } : container,
    policy: { languages: denyLanguage ? { deny: denyLanguage } : allowLanguage },
  };
}

function workspaceOf(flags: SandboxFlags): SandboxOptions['workspace'] {
  const { workspace: path, workspaceInclude: include, workspaceExclude: exclude } = flags;
  if (!include && !exclude) return path;
  if (path !== undefined) return { path, include, exclude };
  throw new UsageError('--workspace-include and --workspace-exclude go with --workspace.');
}

function networkOf({
  network,
  allowNet,
  askNet,
  netHeader,
}: SandboxFlags): SandboxOptions['network'] {
  if (!allowNet && !askNet && !netHeader) return network;
  if (network) throw new UsageError('Give either --network, or hosts with --allow-net.');

  const headers: Record<string, Record<string, string>> = Object.create(null);
  for (const given of netHeader ?? []) {
    // A value on the command line would be seen by other users, and kept with the run.
    const [, host = '', name = '', variable = ''] = /^([^=]+)=([^:]+):(\w+)$/.exec(given) ?? [];
    const value = process.env[variable];
    if (!value) {
      const example = 'api.example.com=authorization:API_AUTH';
      throw new UsageError(
        `--net-header takes a host, a header and the name of a variable that is set, such as ${example}.`,
      );
    }
    headers[host] = { ...headers[host], [name]: value };
  }
  const asking = askNet?.map((host) => ({ host, needsApproval: true }));
  return { allow: [...(allowNet ?? []), ...(asking ?? [])], headers: { ...headers } };
}

function splitVariable(given: string): [name: string, value: string] {
  const [, name, value] = /^([^=]+)=(.*)$/s.exec(given) ?? [];
  if (name && value !== undefined) return [name, value];
  throw new UsageError('--env takes a name and its value, such as --env STAGE=test.');
}

/** A `--mount` as the `mounts` option takes it. */
export function splitMount(given: string): string | { source: string; target: string } {
  // Two characters first, so that a Windows drive is not taken for a source.
  const [, source, target] = /^(.{2,}|\.):(\/.*)$/s.exec(given) ?? [];
  return source && target ? { source, target } : given;
}

/** The agent that the flags ask for, but for its tools. */
export function agentOptionsOf(flags: AgentFlags): Omit<AgentOptions, 'registry'> {
  return { model: modelOf(flags), ...optionsOf('agent', flags), sandbox: sandboxOptionsOf(flags) };
}

/** The model that `--model` and `--base-url` ask for. */
export function modelOf({ model, baseUrl }: AgentFlags): AgentOptions['model'] {
  if (baseUrl === undefined) return model;
  const name = model ?? process.env.CODEWRIGHT_MODEL;
  if (!name) throw new UsageError('--base-url needs --model, with the name that the server knows.');
  return { name, baseUrl, apiKey: process.env.CODEWRIGHT_API_KEY || undefined };
}

/** Lists the flags under one heading of `--help`. */
const under = (heading: string, flags: Option[]) => flags.map((flag) => flag.helpGroup(heading));

/** Which settings are read. */
export const CONFIG_FLAGS = under('Settings:', [
  new Option('--config <path>', 'the settings file; by default ./codewright.yaml, if it is there'),
  new Option('--no-config', 'read neither codewright.yaml nor .env'),
]);

/** Where code runs, and what it may use. */
export const SANDBOX_FLAGS = under('Sandbox:', [
  ...flagsOf('sandbox'),
  new Option('--workspace <folder>', 'work on a private copy of this folder'),
  repeatable('--workspace-include <pattern>', 'let in these files, though git ignores them'),
  repeatable('--workspace-exclude <pattern>', 'keep these files out too'),
  repeatable('--env <name=value>', 'an environment variable for the code'),
  repeatable('--allow-net <host>', 'a host that the code may reach, such as api.example.com'),
  repeatable(
    '--ask-net <host>',
    'the same, but any request other than GET and HEAD needs approval',
  ),
  repeatable(
    '--net-header <host=name:variable>',
    "a header for that host, with that variable's value",
  ),
  repeatable('--allow-install <name>', 'a package that the code may install, or "*" for any'),
  repeatable('--tools <module>', 'a TS or JS module that exports tools'),
  repeatable('--allow-language <name>', 'run only code in this language'),
  repeatable('--deny-language <name>', 'refuse this language').conflicts('allowLanguage'),
]);

/** Which model is called. */
export const MODEL_FLAGS = under('Model:', [
  new Option(
    '--model <name>',
    'the model, such as openai/gpt-6-luna, ollama/qwen2.5-coder or local',
  ),
  new Option('--base-url <url>', 'an OpenAI-compatible server; its key is CODEWRIGHT_API_KEY'),
]);

/** How an agent works. */
export const AGENT_FLAGS = under('Agent:', [
  new Option('--agent <name>', 'which agent of codewright.yaml gets the task'),
  ...flagsOf('agent'),
  new Option('--no-images', 'show the model no images'),
]);

/** Where runs are kept. */
export const STORE_FLAG = new Option(
  '--store <place>',
  'where runs are recorded: a file, or a postgres:// URL; by default CODEWRIGHT_STORE, or .codewright/runs.db',
);

/** Declares {@link DecisionFlags}. */
export const DECISION_FLAGS = under('Approval:', [
  new Option('--approve', 'allow the calls that wait').conflicts('deny'),
  new Option('--deny', 'refuse them'),
  new Option('--reason <text>', 'what the code is told of a refusal'),
  repeatable('--call <id>', 'decide only this call'),
]);

/** Gives a command these flags. */
export function addFlags(command: Command, ...flags: (Option | Option[])[]): Command {
  for (const flag of flags.flat()) command.addOption(flag);
  return command;
}
