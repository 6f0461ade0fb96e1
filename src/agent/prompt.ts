/** What an agent's model is told before its first reply. */
import type { Sandbox } from '../backends/sandbox.js';
import { formatBytes } from '../core/text.js';
import type { LoadedFile } from '../kernel/files.js';
import type { Message } from '../models/model.js';
import type { Schema } from '../tools/schema.js';
import { noteOn } from '../tools/schema-shape.js';
import { declarationOf, type PythonTool } from '../tools/tool.js';
import type { Toolbox } from '../tools/toolbox.js';
import type { Dialect } from './dialects.js';
import { foldedAmong, listFolded } from './look-up-tools.js';

/** What the prompt describes. */
export interface Setting {
  dialect: Dialect;
  sandbox: Sandbox;
  toolbox: Toolbox;
  pythonTools: readonly PythonTool[];
  instructions: string | undefined;
  isSmallModel: boolean;
}

type ToolSetting = Pick<Setting, 'dialect' | 'sandbox' | 'toolbox' | 'pythonTools'>;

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
  return isSmallModel ? [system, ...workedExamples(dialect, toolbox.size > 0)] : [system];
}

/** Turns that a small model sees before its task. It follows these better than any rule. */
function workedExamples({ language, examples }: Dialect, hasTools: boolean): Message[] {
  const { melons, palindromes, ages, toolHeader } = examples;
  const turn = (task: string, code: string[]): Message[] => [
    { role: 'user', content: `Task: ${task}` },
    { role: 'assistant', content: [`\`\`\`${language}`, ...code, '```'].join('\n') },
  ];
  const agesTask = `How much older is Ada than Bo?\n\n${toolReminder([toolHeader])}`;
  return [
    ...turn('A van holds 14 crates of 6 melons. 9 melons split. How many are whole?', melons),
    ...turn('Calculate the sum of cubes of the first 20 palindromic numbers.', palindromes),
    ...(hasTools ? turn(agesTask, ages) : []),
  ];
}

/** Said beside each task, as a small model that only sees a definition tends to write it again. */
function toolReminder(headers: string[]): string {
  return ['You can call:', ...headers.map((header) => `- ${header}`)].join('\n');
}

/** A task, with the files that came with it and the shape that its answer must have. */
export function describeTask(
  { task, files, output }: { task: string; files: LoadedFile[]; output: Schema | undefined },
  setting: Setting,
): string {
  const { dialect, isSmallModel } = setting;
  const headers = isSmallModel ? declareTools(setting).shown.map(({ header }) => header) : [];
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
  const preview = wantsPreview ? setting.dialect.previewFile(file, setting.sandbox) : undefined;
  return preview === undefined ? heading : `${heading}\n${preview}`.replaceAll('\n', '\n  ');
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
export function describeTools(setting: ToolSetting): string {
  const { dialect, sandbox, toolbox, pythonTools } = setting;
  const { shown, folded } = declareTools(setting);
  const [firstName = pythonTools.find((tool) => !folded.includes(tool))?.name] = toolbox.keys();
  if (!firstName) return '';

  const definitions = shown.map(({ source }) => source).join('\n\n');
  const longestRun = Math.max(2, ...(definitions.match(/`+/g) ?? []).map((run) => run.length));
  const fence = '`'.repeat(longestRun + 1);
  const notes = [
    listFolded(folded, dialect),
    dialect.adviseOnTools(dialect.toToolName(firstName), sandbox),
    [...toolbox.values()].some(({ tool, output }) => tool.group && !output) &&
      'Those with no definite return type mostly give text, which may be JSON.',
  ];
  return `These functions are already defined. Call them; do not import or redefine them.

${fence}${dialect.language}
${definitions}
${fence}

${notes.filter(Boolean).join('\n\n')}`;
}

/** The declarations of the tools that are shown in full, and the tools that are only named. */
function declareTools({ dialect, toolbox, pythonTools }: ToolSetting) {
  const folded = foldedAmong([...[...toolbox.values()].map(({ tool }) => tool), ...pythonTools]);
  const unfolded = new Map([...toolbox].filter(([, { tool }]) => !folded.includes(tool)));
  const saved = pythonTools
    .filter((tool) => !folded.includes(tool))
    .map((tool) => ({ header: tool.signature, source: declarationOf(tool) }));
  return { shown: [...dialect.declareTools(unfolded), ...saved], folded };
}

function describeAnswer({ json }: Schema, dialect: Dialect): string {
  const types = dialect.newTypeWriter();
  const type = types.write(json, json, 'Answer').join(' | ');
  const note = noteOn(json, json);
  const sentence = `Call final_answer with a value of type ${type}${note ? `: ${note}` : '.'}`;
  if (types.definitions.size === 0) return sentence;
  return [sentence + dialect.adviceOnTypes, ...types.definitions.values()].join('\n\n');
}
