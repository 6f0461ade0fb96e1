/** All that an agent is told differently in Python and in TypeScript. */
import type { Sandbox } from '../backends/sandbox.js';
import { CodewrightError } from '../core/errors.js';
import { type AGENT_LANGUAGES, normaliseLanguage } from '../core/language.js';
import { isAllowed, type Policy } from '../kernel/limits.js';
import type { Calling } from '../models/model.js';
import { type Declaration, declareTools, TypeScriptTypes } from '../tools/declarations.js';
import { PythonTypes } from '../tools/signature.js';
import { toLiteral, toPythonName, toScriptLiteral, toScriptName } from '../tools/syntax.js';
import type { Toolbox } from '../tools/toolbox.js';
import type { TypeWriter } from '../tools/type-writer.js';

/** A language that an agent can be told to write. */
export type AgentLanguage = (typeof AGENT_LANGUAGES)[number];

/** One language, as prompts and observations speak of it. */
export interface Dialect {
  /** The tag of its fences, and the language of an untagged one. */
  language: AgentLanguage;
  title: string;
  /** How code shows a value, as a verb. */
  printVerb: string;
  /** Sentences on what the engine is, and what it has and lacks. */
  describeEngine(sandbox: Sandbox): (string | false)[];
  /** Sentences on where files are. */
  describeFiles(sandbox: Sandbox): (string | false)[];
  /** Each tool's whole definition, and its signature alone. */
  declareTools(toolbox: Toolbox): Declaration[];
  /** How the tools behave. `example` is the name of one. */
  adviseOnTools(example: string, sandbox: Sandbox, calling: Calling): string;
  /** Said beside a task in text mode, where a model may copy the tools' definitions as stubs. */
  toolsAreReady: string;
  newTypeWriter(): TypeWriter;
  /** Said of an answer's type that has named parts. */
  adviceOnTypes: string;
  /** The lines of code that solve the prompt's examples, and the signature that `city` calls. */
  examples: { melons: string[]; city: string[]; toolHeader: string };
  toLiteral(value: unknown): string;
  /** The name by which code calls a tool. */
  toToolName(name: string): string;
  /** The code that calls a tool which has one parameter. */
  toCall(name: string, parameter: string, value: string): string;
}

/** The dialect that was asked for, or else the first that the policy allows. Throws if refused. */
export function chooseDialect(asked: AgentLanguage | undefined, { languages }: Policy): Dialect {
  const candidates = [python, typescript].filter(
    ({ language }) => (asked ?? language) === language,
  );
  const chosen = candidates.find(
    ({ language }) => languages?.map(normaliseLanguage).includes(language) ?? true,
  );
  if (chosen) return chosen;

  const wanted = candidates.map(({ language }) => language).join(' or ');
  const advice = `Add ${wanted} to it${asked ? ', or change `language`' : ''}.`;
  throw new CodewrightError(
    'invalid-option',
    `The agent writes ${wanted}, but policy.languages allows: ${languages?.join(', ') || 'none'}. ${advice}`,
  );
}

const MAX_PACKAGES_NAMED = 60;

/** What an agent that writes Python is told. */
const python: Dialect = {
  language: 'python',
  title: 'Python',
  printVerb: 'print',
  toLiteral,
  toToolName: toPythonName,
  toCall: (name, _, value) => `${name}(${toLiteral(value)})`,
  declareTools: (toolbox) => [...toolbox.values()],

  describeEngine(sandbox) {
    const { capabilities, policy } = sandbox;
    const missing = [
      !capabilities.includes('network') && sandbox.hosts.length === 0 && 'network',
      !sandbox.installs && 'pip',
      !capabilities.includes('threads') && 'threads',
      !capabilities.includes('subprocess') && 'subprocesses',
      'input()',
    ].filter(Boolean);
    return [
      `This is Python ${sandbox.pythonVersion}.`,
      describeImports(sandbox),
      `There is no ${missing.join(', no ')}.`,
      describeInstalls(sandbox),
      ...describeHosts(sandbox),
      capabilities.includes('shell') &&
        isAllowed('bash', policy) &&
        policyAllows(policy, 'subprocess') &&
        'There is a shell, with the usual commands: use subprocess.run(command, shell=True).',
      policy.builtins === 'restricted' &&
        'The builtins eval, exec, compile and open are not allowed.',
    ];
  },

  describeFiles: (sandbox) => [
    sandbox.jail === 'landlock' &&
      'You cannot use /tmp itself. Your temporary folder is tempfile.gettempdir(), or $TMPDIR in the shell.',
    sandbox.mounts.length > 0 &&
      `You can read, but not change: ${sandbox.mounts.map(({ target }) => JSON.stringify(target)).join(', ')}.`,
    canImport(sandbox, 'matplotlib') && 'Open figures are saved as PNG files when a block ends.',
  ],

  adviseOnTools(example, { policy }, calling) {
    const atOnce = ` To make several calls at once, use \`await asyncio.gather(${example}.aio(…), …)\`.`;
    // Text mode is for weak models, which at any word of this write each tool again as an async stub.
    const mayGather = calling === 'tool' && policyAllows(policy, 'asyncio');
    return `They return plain values, such as dicts and lists, and raise ToolError when they fail.${mayGather ? atOnce : ''}`;
  },

  toolsAreReady:
    'They exist already, so write no def or class for them. Only code can call them, and not every task needs them. Think, then write a ```python block.',

  newTypeWriter: () => new PythonTypes(),
  adviceOnTypes: ' Write each TypedDict as a plain dict.',

  examples: {
    melons: ['melons = 14 * 6', 'whole = melons - 9', 'final_answer(whole)'],
    toolHeader: 'find_person(name: str) -> FindPersonResult',
    city: ['ada = find_person("Ada")', 'final_answer(ada["city"])'],
  },
};

/** How code may add packages, in a sentence, if it may. */
export function describeInstalls({ installs }: Sandbox): string | false {
  const which =
    installs === true ? 'any other package' : installs && `these: ${installs.join(', ')}`;
  return which && `The built-in install_packages("name") can add ${which}.`;
}

function describeHosts({ hosts, jail, backend }: Sandbox): (string | false)[] {
  if (hosts.length === 0) return [];
  const guarded = hosts.filter(({ needsApproval }) => needsApproval).map(({ host }) => host);
  const hasProxy = jail === 'namespaces' || backend === 'docker';
  return [
    `With urllib, requests or httpx you can reach these hosts, and no others: ${hosts.map(({ host }) => host).join(', ')}.`,
    'Any credentials that they need are added to those requests for you.',
    hasProxy
      ? 'Programs such as curl and git reach them too, without credentials.'
      : 'No other program can.',
    guarded.length > 0 &&
      `A person must approve any request but GET and HEAD to ${guarded.join(', ')}.`,
  ];
}

/** What can be imported, in a sentence. */
export function describeImports({ packages, policy }: Sandbox): string {
  if (policy.imports?.length === 0) return 'No module may be imported.';
  if (policy.imports) return `Only these modules may be imported: ${policy.imports.join(', ')}.`;
  if (packages.length === 0) return 'Only the standard library is installed.';

  const named = packages.slice(0, MAX_PACKAGES_NAMED).join(', ');
  const more = packages.length > MAX_PACKAGES_NAMED ? ' and more' : '';
  return `The standard library and these packages are installed: ${named}${more}.`;
}

function canImport({ packages, policy }: Sandbox, name: string): boolean {
  return packages.includes(name) && policyAllows(policy, name);
}

function policyAllows(policy: Policy, name: string): boolean {
  return policy.imports?.includes(name) ?? true;
}

/** What an agent that writes TypeScript is told. */
const typescript: Dialect = {
  language: 'typescript',
  title: 'TypeScript',
  printVerb: 'console.log',
  toLiteral: toScriptLiteral,
  toToolName: toScriptName,
  toCall: (name, parameter, value) => `await ${name}({ ${parameter}: ${toScriptLiteral(value)} })`,
  declareTools,

  describeEngine: ({ policy }) => [
    'This is QuickJS, with top-level await. It is not Node: there is no import, no require, no fetch, no process and no URL.',
    policy.builtins === 'restricted' && 'The builtins eval and Function are not allowed.',
  ],

  describeFiles: () => [
    "Use `await readFile(name, 'utf8')` for text, `await readFile(name)` for a Uint8Array, and `await writeFile(name, data)`.",
  ],

  adviseOnTools: (example) =>
    `Each takes one object and must be awaited. They give plain values, and throw ToolError when they fail. To make several calls at once, use \`await Promise.all([${example}(…), …])\`.`,

  toolsAreReady:
    'They exist already, so declare none again. Only code can call them, and not every task needs them. Think, then write a ```typescript block.',

  newTypeWriter: () => new TypeScriptTypes(),
  adviceOnTypes: '',

  examples: {
    melons: ['const melons = 14 * 6;', 'const whole = melons - 9;', 'final_answer(whole);'],
    toolHeader: 'find_person(input: { name: string }): Promise<{ city: string }>',
    city: ['const ada = await find_person({ name: "Ada" });', 'final_answer(ada.city);'],
  },
};
