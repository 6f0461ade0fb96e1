/** What an agent's model is told before its first reply. */
import type { Sandbox } from '../backends/sandbox.js';
import { formatBytes } from '../core/text.js';
import type { LoadedFile } from '../kernel/files.js';
import { OWN_FOLDER } from '../kernel/workspace/version.js';
import type { Calling, Message } from '../models/model.js';
import type { Schema } from '../tools/schema.js';
import { noteOn } from '../tools/schema-shape.js';
import { declarationOf, type PythonTool } from '../tools/tool.js';
import type { Toolbox } from '../tools/toolbox.js';
import { fence, RUN_CODE } from './actions.js';
import type { Dialect } from './dialects.js';
import { describeInstructions, foldedAmong, listFolded } from './look-up-tools.js';
import { previewFile } from './preview/preview-file.js';
import { describeSkills, isSkillMount, type Skill } from './skills.js';

/** What the prompt describes. */
export interface Setting {
  dialect: Dialect;
  sandbox: Sandbox;
  /** The tools to declare. */
  toolbox: Toolbox;
  pythonTools: readonly PythonTool[];
  skills: readonly Skill[];
  instructions: string | undefined;
  /** The date in the sandbox's zone, as of the run's start. */
  today: string;
  /** The user's last word on the system prompt. */
  rewrite(usual: string): Promise<string>;
  isSmallModel: boolean;
}

type ToolSetting = Pick<Setting, 'dialect' | 'sandbox' | 'toolbox' | 'pythonTools'> & {
  /** Names every tool that has a group, and declares none of them, however few there are. */
  foldsAll?: boolean;
};

const MAX_PREVIEWS = 8;
const CHECK_FILES =
  'A table may have a header row, rows of units or totals, or marks for gaps. None of those is data.';

const WORKSPACE = `The working folder is a private copy of the user's project, without what git \
ignores and without .env files. Edit its files in place: the user will review your changes as a diff. \
Commits are not passed on. Keep what does not belong in the project under ${OWN_FOLDER}/.`;

const OLD_IMPORTS = 'A module that has been imported keeps its old code after you edit its file';

// A weak model heeds this beside the task, and not in the system prompt. Unless it reads that
// final_answer is built in, it writes a function of that name.
const ANSWER_REMINDER =
  'Once your code has the result, its last line must be this call to a built-in:\nfinal_answer(result)';

/** How a reply should look. */
export function describeFormat({ language }: Dialect): string {
  return `Reply with a short thought, then one \`\`\`${language} block.`;
}

/** The messages that come before the history. */
export async function openingMessages(setting: Setting, calling: Calling): Promise<Message[]> {
  const { dialect, sandbox, toolbox, skills, instructions, isSmallModel } = setting;
  const parts = [
    describeMethod(dialect, calling),
    describeKernel(setting, skills),
    describeTools(setting, calling),
    describeSkills(skills, sandbox),
    `Today is ${setting.today}.`,
    instructions?.trim(),
  ];
  const content = await setting.rewrite(parts.filter(Boolean).join('\n\n'));
  const system: Message[] = content ? [{ role: 'system', content }] : [];
  return isSmallModel ? [...system, ...workedExamples(dialect, toolbox.size > 0)] : system;
}

/** Turns that a small model sees before its task. It follows these better than any rule. */
function workedExamples({ language, examples }: Dialect, hasTools: boolean): Message[] {
  const { melons, city, toolHeader } = examples;
  const turn = (task: string, code: string[]): Message[] => [
    { role: 'user', content: `Task: ${task}` },
    { role: 'assistant', content: [`\`\`\`${language}`, ...code, '```'].join('\n') },
  ];
  const cityTask = `Where does Ada live?\n\n${toolReminder([toolHeader])}`;
  return [
    ...turn('A van holds 14 crates of 6 melons. 9 melons split. How many are whole?', melons),
    ...(hasTools ? turn(cityTask, city) : []),
  ];
}

/** Said beside each task, as a small model that only sees a definition tends to write it again. */
function toolReminder(headers: string[]): string {
  return ['You can call:', ...headers.map((header) => `- ${header}`)].join('\n');
}

/** A task, with the files that came with it and the shape that its answer must have. */
export async function describeTask(
  { task, files, output }: { task: string; files: LoadedFile[]; output: Schema | undefined },
  setting: Setting,
  calling: Calling,
  signal: AbortSignal,
): Promise<string> {
  const { dialect, sandbox, isSmallModel } = setting;
  const reminds = isSmallModel || calling === 'text';
  const headers = reminds ? declareTools(setting).shown.map(({ header }) => header) : [];
  return [
    calling === 'tool' ? task : `Task: ${task}`,
    await describeFiles(files, sandbox, signal),
    headers.length > 0 && toolReminder(headers),
    headers.length > 0 && !isSmallModel && dialect.toolsAreReady,
    output
      ? describeAnswer(output, dialect)
      : calling === 'text' && !isSmallModel && ANSWER_REMINDER,
  ]
    .filter(Boolean)
    .join('\n\n');
}

function describeMethod(dialect: Dialect, calling: Calling): string {
  if (calling === 'tool') {
    return `You are an assistant who can run ${dialect.title}, by calling ${RUN_CODE}. Variables and \
files stay from one call to the next. Compute results, and never guess them or make up output. Code \
in your text is only shown to the user, and is not run.

A reply with no call ends your turn, and is your answer. So when there is work to do, make the call \
in the same reply, and when there is none, just answer.`;
  }
  return `You solve tasks by writing ${dialect.title}. ${describeFormat(dialect)} The code runs, \
and you are shown what it prints. Variables stay from one block to the next. Compute results, and \
never guess them or make up output. When you have the result, call final_answer(result) with the \
value itself.`;
}

/** Their names and sizes, and previews of the first few. Empty if there are none. */
async function describeFiles(files: LoadedFile[], sandbox: Sandbox, signal: AbortSignal) {
  const lines = files.length > 0 ? ['Files in the working folder:'] : [];
  for (const [index, file] of files.entries()) {
    const preview = index < MAX_PREVIEWS ? await previewFile(file, sandbox, signal) : [];
    lines.push(`- ${JSON.stringify(file.name)} (${formatBytes(file.data.length)})`);
    lines.push(...preview.map((line) => `  ${line}`));
  }
  if (files.some(({ name }) => /\.(csv|tsv|txt|dat|xls.?|ods)$/i.test(name)))
    lines.push(CHECK_FILES);
  return lines.join('\n');
}

/** What the engine is, and its limits. */
export function describeKernel(
  { dialect, sandbox }: Pick<Setting, 'dialect' | 'sandbox'>,
  skills: readonly Skill[] = [],
): string {
  const { limits, policy } = sandbox;
  const mounts = sandbox.mounts.filter((mount) => !isSkillMount(mount, skills));
  const seconds = Number.isFinite(limits.timeoutMs) ? `${limits.timeoutMs / 1000} s and ` : '';

  return [
    ...dialect.describeEngine(sandbox),
    policy.languages && `Only these languages are allowed: ${policy.languages.join(', ')}.`,
    `A block may use ${seconds}${limits.memoryMb} MB.`,
    ...dialect.describeFiles({ ...sandbox, mounts }),
    `The time zone is ${sandbox.timeZone}.`,
    sandbox.workspace
      ? WORKSPACE
      : 'Files that you save in the working folder go to the user. No others do.',
    sandbox.workspace && dialect.language === 'python' && describeOldImports(sandbox),
  ]
    .filter(Boolean)
    .join(' ');
}

/** Tests that are run in the kernel itself could otherwise pass on code that is no longer there. */
function describeOldImports({ capabilities, policy }: Setting['sandbox']): string {
  return capabilities.includes('subprocess') && (policy.imports?.includes('subprocess') ?? true)
    ? `${OLD_IMPORTS}, so run tests in a new process.`
    : `${OLD_IMPORTS}, so remove the project's modules from sys.modules before you run tests again.`;
}

/** The tools' definitions, and how to call them. Empty if there are none. */
export function describeTools(setting: ToolSetting, calling: Calling = 'tool'): string {
  const { dialect, sandbox, toolbox, pythonTools } = setting;
  const { shown, folded } = declareTools(setting);
  const [firstName = pythonTools.find((tool) => !folded.includes(tool))?.name] = toolbox.keys();
  if (!firstName) return '';

  const definitions = shown.map(({ source }) => source).join('\n\n');
  const notes = [
    listFolded(folded, dialect),
    describeInstructions(
      [...toolbox.values()]
        .map(({ tool }) => tool)
        .filter((tool) => !setting.foldsAll || !folded.includes(tool)),
    ),
    dialect.adviseOnTools(dialect.toToolName(firstName), sandbox, calling),
    [...toolbox.values()].some(({ tool, output }) => tool.group && !output) &&
      'Those with no definite return type mostly give text, which may be JSON.',
  ];
  return `These functions are already defined. Call them; do not import or redefine them.

${fence({ language: dialect.language, code: definitions })}

${notes.filter(Boolean).join('\n\n')}`;
}

/** The declarations of the tools that are shown in full, and the tools that are only named. */
function declareTools({ dialect, toolbox, pythonTools, foldsAll }: ToolSetting) {
  const folded = foldedAmong(
    [...[...toolbox.values()].map(({ tool }) => tool), ...pythonTools],
    foldsAll,
  );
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
  const sentence = `In your code, call final_answer with a value of type ${type}${note ? `: ${note}` : '.'}`;
  if (types.definitions.size === 0) return sentence;
  return [sentence + dialect.adviceOnTypes, ...types.definitions.values()].join('\n\n');
}
