import { formatBytes } from '../core/terminal-text.js';
import type { Message } from '../models/model.js';
import type { Sandbox } from '../sandbox/sandbox.js';
import { noteOn, TypeWriter } from '../tools/python-types.js';
import type { Schema } from '../tools/schema.js';
import type { Toolbox } from '../tools/toolbox.js';
import type { LoadedFile } from './input-files.js';
import { previewFile } from './preview/preview-file.js';
import { toolReminder, WORKED_EXAMPLES, WORKED_TOOL_EXAMPLE } from './worked-examples.js';

/** What the prompt describes. */
export interface Setting {
  sandbox: Sandbox;
  toolbox: Toolbox;
  instructions: string | undefined;
  isSmallModel: boolean;
}

/** How a reply should look. */
export const FORMAT = 'Reply with a short thought, then one ```python block.';

const MAX_PREVIEWS = 8;
const MAX_PACKAGES_NAMED = 60;

const METHOD = `You solve tasks by writing Python. ${FORMAT} The code runs, and you are shown what \
it prints. Variables stay from one block to the next. Compute results, and never guess them or \
make up output. When you have the result, call final_answer(result) with the value itself.`;

/** The messages that come before the history. */
export function openingMessages({
  sandbox,
  toolbox,
  instructions,
  isSmallModel,
}: Setting): Message[] {
  const parts = [
    METHOD,
    describeKernel(sandbox),
    describeTools(toolbox, sandbox),
    instructions?.trim(),
  ];
  const system: Message = { role: 'system', content: parts.filter(Boolean).join('\n\n') };
  if (!isSmallModel) return [system];
  return [system, ...WORKED_EXAMPLES, ...(toolbox.size > 0 ? WORKED_TOOL_EXAMPLE : [])];
}

/** A task, with the files that came with it and the shape that its answer must have. */
export function describeTask(
  { task, files, output }: { task: string; files: LoadedFile[]; output: Schema | undefined },
  { sandbox, toolbox, isSmallModel }: Setting,
): string {
  const headers = isSmallModel ? [...toolbox.values()].map(({ header }) => header) : [];
  const listed = files.map((file, index) => describeFile(file, index < MAX_PREVIEWS, sandbox));
  return [
    `Task: ${task}`,
    listed.length > 0 && ['Files in the working folder:', ...listed].join('\n'),
    headers.length > 0 && toolReminder(headers),
    output && describeAnswer(output),
  ]
    .filter(Boolean)
    .join('\n\n');
}

/** What can be imported, in a sentence. */
export function describeImports({ packages, policy }: Sandbox): string {
  if (policy.imports?.length === 0) return 'No module may be imported.';
  if (policy.imports) return `Only these modules may be imported: ${policy.imports.join(', ')}.`;
  return packages.length > 0
    ? `The standard library and these packages are installed: ${packages.slice(0, MAX_PACKAGES_NAMED).join(', ')}${packages.length > MAX_PACKAGES_NAMED ? ' and more' : ''}.`
    : 'Only the standard library is installed.';
}

function canImport({ packages, policy }: Sandbox, name: string): boolean {
  return packages.includes(name) && policyAllows(policy, name);
}

function policyAllows(policy: Sandbox['policy'], name: string): boolean {
  return policy.imports?.includes(name) ?? true;
}

function describeFile(file: LoadedFile, wantsPreview: boolean, sandbox: Sandbox): string {
  const heading = `- ${JSON.stringify(file.name)} (${formatBytes(file.data.length)})`;
  const hasPandas = canImport(sandbox, 'pandas');
  const lines = (wantsPreview ? previewFile(file, { hasPandas }) : undefined)?.split('\n') ?? [];
  // Its line of code may use `open` or a module that the policy refuses.
  const { imports, builtins } = sandbox.policy;
  const isFree = imports === undefined && builtins !== 'restricted';
  const shown = lines.filter(
    (line) => isFree || line.includes('pd.read_') || !line.startsWith('Read it with'),
  );
  return [heading, ...shown.map((line) => `  ${line}`)].join('\n');
}

function describeKernel(sandbox: Sandbox): string {
  const { capabilities, limits, mounts, policy } = sandbox;
  const missing = [
    capabilities.includes('confinement') && 'network',
    'pip',
    !capabilities.includes('threads') && 'threads',
    !capabilities.includes('subprocess') && 'subprocesses',
    'input()',
  ].filter(Boolean);
  const seconds = Number.isFinite(limits.timeoutMs) ? `${limits.timeoutMs / 1000} s and ` : '';

  return [
    `This is Python ${sandbox.pythonVersion}.`,
    describeImports(sandbox),
    `There is no ${missing.join(', no ')}.`,
    policy.builtins === 'restricted' &&
      'The builtins eval, exec, compile and open are not allowed.',
    `A block may use ${seconds}${limits.memoryMb} MB.`,
    mounts.length > 0 &&
      `You can read, but not change: ${mounts.map(({ target }) => JSON.stringify(target)).join(', ')}.`,
    canImport(sandbox, 'matplotlib') && 'Open figures are saved as PNG files when a block ends.',
    'Files that you save in the working folder go to the user.',
  ]
    .filter(Boolean)
    .join(' ');
}

function describeTools(toolbox: Toolbox, { policy }: Sandbox): string {
  const [firstName] = toolbox.keys();
  if (!firstName) return '';

  const definitions = [...toolbox.values()].map(({ source }) => source).join('\n\n');
  const longestRun = Math.max(2, ...(definitions.match(/`+/g) ?? []).map((run) => run.length));
  const fence = '`'.repeat(longestRun + 1);
  const atOnce = ` To make several calls at once, use \`await asyncio.gather(${firstName}.aio(…), …)\`.`;
  const hasAsyncio = policyAllows(policy, 'asyncio');
  return `These functions are already defined. Call them; do not import or redefine them.

${fence}python
${definitions}
${fence}

They return plain values, such as dicts and lists, and raise ToolError when they fail.${hasAsyncio ? atOnce : ''}`;
}

function describeAnswer({ json }: Schema): string {
  const types = new TypeWriter();
  const hint = types.write(json, json, 'Answer').join(' | ');
  const note = noteOn(json, json);
  const sentence = `Call final_answer with a value of type ${hint}${note ? `: ${note}` : '.'}`;
  if (types.classes.size === 0) return sentence;
  return [`${sentence} Write each TypedDict as a plain dict.`, ...types.classes.values()].join(
    '\n\n',
  );
}
