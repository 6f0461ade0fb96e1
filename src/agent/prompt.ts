import type { Sandbox } from '../backends/sandbox.js';
import { formatBytes } from '../core/text.js';
import type { LoadedFile } from '../kernel/kernel-files.js';
import type { Message } from '../models/model.js';
import { declarationOf, type PythonTool } from '../tools/python-tool.js';
import type { Schema } from '../tools/schema.js';
import { noteOn } from '../tools/schema-shape.js';
import { groupOf } from '../tools/tool-groups.js';
import type { Toolbox } from '../tools/toolbox.js';
import type { Dialect } from './dialects/dialect.js';
import { toolReminder } from './dialects/worked-examples.js';
import { foldTools, listFolded } from './folded-tools.js';

/** What the prompt describes. */
export interface Setting {
  dialect: Dialect;
  sandbox: Sandbox;
  toolbox: Toolbox;
  pythonTools: readonly PythonTool[];
  instructions: string | undefined;
  isSmallModel: boolean;
}

const MAX_PREVIEWS = 8;

// A weak model heeds this beside the task, and not in the system prompt. Unless it reads that
// final_answer is built in, it writes a function of that name.
const ANSWER_REMINDER =
  'Once your code has the result, its last line must be this call to a built-in:\nfinal_answer(result)';

/** How a reply should look. */
export function describeFormat({ language }: Dialect): string {
  return `Reply with a short thought, then one \`\`\`${language} block.`;
}

/** The messages that come before the history. */
export function openingMessages(setting: Setting): Message[] {
  const { dialect, toolbox, instructions, isSmallModel } = setting;
  const parts = [
    describeMethod(dialect),
    describeKernel(setting),
    describeTools(setting),
    instructions?.trim(),
  ];
  const system: Message = { role: 'system', content: parts.filter(Boolean).join('\n\n') };
  if (!isSmallModel) return [system];
  return [system, ...dialect.examples, ...(toolbox.size > 0 ? dialect.toolExample : [])];
}

/** A task, with the files that came with it and the shape that its answer must have. */
export function describeTask(
  { task, files, output }: { task: string; files: LoadedFile[]; output: Schema | undefined },
  setting: Setting,
): string {
  const { dialect, isSmallModel } = setting;
  const { toolbox, pythonTools } = foldTools(setting);
  const declared = [
    ...dialect.declareTools(toolbox).map(({ header }) => header),
    ...pythonTools.map(({ signature }) => signature),
  ];
  const headers = isSmallModel ? declared : [];
  const listed = files.map((file, index) => describeFile(file, index < MAX_PREVIEWS, setting));
  return [
    `Task: ${task}`,
    listed.length > 0 && ['Files in the working folder:', ...listed].join('\n'),
    headers.length > 0 && toolReminder(headers),
    output ? describeAnswer(output, dialect) : !isSmallModel && ANSWER_REMINDER,
  ]
    .filter(Boolean)
    .join('\n\n');
}

function describeMethod(dialect: Dialect): string {
  return `You solve tasks by writing ${dialect.title}. ${describeFormat(dialect)} The code runs, \
and you are shown what it prints. Variables stay from one block to the next. Compute results, and \
never guess them or make up output. When you have the result, call final_answer(result) with the \
value itself.`;
}

function describeFile(file: LoadedFile, wantsPreview: boolean, setting: Setting): string {
  const heading = `- ${JSON.stringify(file.name)} (${formatBytes(file.data.length)})`;
  const lines = wantsPreview ? setting.dialect.previewLines(file, setting.sandbox) : [];
  return [heading, ...lines.map((line) => `  ${line}`)].join('\n');
}

/** What the engine is, and its limits. */
export function describeKernel({ dialect, sandbox }: Pick<Setting, 'dialect' | 'sandbox'>): string {
  const { limits, policy } = sandbox;
  const seconds = Number.isFinite(limits.timeoutMs) ? `${limits.timeoutMs / 1000} s and ` : '';

  return [
    ...dialect.describeEngine(sandbox),
    policy.languages && `Only these languages are allowed: ${policy.languages.join(', ')}.`,
    `A block may use ${seconds}${limits.memoryMb} MB.`,
    ...dialect.describeFiles(sandbox),
    'Files that you save in the working folder go to the user.',
  ]
    .filter(Boolean)
    .join(' ');
}

/** The tools' definitions, and how to call them. Empty if there are none. */
export function describeTools(
  setting: Pick<Setting, 'dialect' | 'sandbox' | 'toolbox' | 'pythonTools'>,
): string {
  const { dialect, sandbox } = setting;
  const { toolbox, pythonTools, folded } = foldTools(setting);
  const [firstName = pythonTools[0]?.name] = setting.toolbox.keys();
  if (!firstName) return '';

  const sources = dialect.declareTools(toolbox).map(({ source }) => source);
  const definitions = [...sources, ...pythonTools.map(declarationOf)].join('\n\n');
  const longestRun = Math.max(2, ...(definitions.match(/`+/g) ?? []).map((run) => run.length));
  const fence = '`'.repeat(longestRun + 1);
  const notes = [
    listFolded(folded, dialect),
    dialect.adviseOnTools(dialect.toToolName(firstName), sandbox),
    [...setting.toolbox.values()].some(({ tool, output }) => groupOf(tool) && !output) &&
      'Those with no definite return type mostly give text, which may be JSON.',
  ];
  return `These functions are already defined. Call them; do not import or redefine them.

${fence}${dialect.language}
${definitions}
${fence}

${notes.filter(Boolean).join('\n\n')}`;
}

function describeAnswer({ json }: Schema, dialect: Dialect): string {
  const { type, definitions, advice } = dialect.describeType(json, 'Answer');
  const note = noteOn(json, json);
  const sentence = `Call final_answer with a value of type ${type}${note ? `: ${note}` : '.'}`;
  return definitions.length > 0 ? [sentence + advice, ...definitions].join('\n\n') : sentence;
}
