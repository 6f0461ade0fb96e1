/** Skills in the Agent Skills format: folders of instructions and scripts, which code reads in place. */
import { existsSync } from 'node:fs';
import { readdir, realpath } from 'node:fs/promises';
import { basename, dirname, join, posix, relative, sep } from 'node:path';
import * as z from 'zod';
import type { Mount } from '../backends/mounts.js';
import type { SandboxOptions } from '../backends/options.js';
import type { Sandbox } from '../backends/sandbox.js';
import { decodeText } from '../core/decode-text.js';
import { CodewrightError, messageOf, systemCodeOf } from '../core/errors.js';
import { truncate } from '../core/text.js';
import { readHostFile } from '../kernel/files.js';

/** What a prompt says of a skill, and where it is on the host. */
export interface Skill {
  name: string;
  description: string;
  folder: string;
}

const SKILL_FILE = 'SKILL.md';
const MAX_SKILLS = 200;
const MAX_FILE_BYTES = 2 ** 20;
const MAX_DESCRIPTION_CHARS = 1024;
const FRONT_MATTER = /^\s*?---[ \t]*\n(.*?)^---[ \t]*$/ms;

const text = z.string({ error: ({ input }) => (input == null ? 'is missing' : 'must be text') });
const frontMatter = z.object(
  {
    name: text
      .max(64, 'is over 64 characters long')
      .regex(
        /^[\p{Ll}\p{Lo}\p{N}]+(?:-[\p{Ll}\p{Lo}\p{N}]+)*$/u,
        'must be lower-case letters and digits, with single hyphens between them',
      ),
    description: text.regex(/\S/, 'is empty'),
  },
  'must have a name and a description',
);

/** Reads the skills at these paths: each is a skill, or a folder of them. The error lists every fault. */
export async function loadSkills(paths: readonly string[] = []): Promise<Skill[]> {
  const folders = new Set<string>();
  for (const path of paths) for (const folder of await foldersIn(path)) folders.add(folder);
  if (folders.size > MAX_SKILLS) {
    const message = `There are ${folders.size} skills, and an agent may have ${MAX_SKILLS}. Name those that it needs.`;
    throw new CodewrightError('limit-exceeded', message);
  }

  const skills = new Map<string, Skill>();
  const faults: string[] = [];
  for (const folder of folders) {
    try {
      const skill = await readSkill(folder);
      const rival = skills.get(skill.name)?.folder;
      if (rival) throw new Error(`its name "${skill.name}" is also that of ${rival}`);
      skills.set(skill.name, skill);
    } catch (error) {
      faults.push(`  ${join(folder, SKILL_FILE)}: ${messageOf(error)}`);
    }
  }
  if (faults.length === 0) return [...skills.values()];
  throw new CodewrightError('invalid-file', ['Mend or remove these skills:', ...faults].join('\n'));
}

async function foldersIn(given: string): Promise<string[]> {
  const path = basename(given) === SKILL_FILE ? dirname(given) : given;
  const names = await readdir(path).catch((cause: unknown) => {
    const reason = systemCodeOf(cause) === 'ENOENT' ? 'there is no such folder' : messageOf(cause);
    const message = `Could not read the skills in ${JSON.stringify(given)}: ${reason}.`;
    throw new CodewrightError('file-error', message, { cause });
  });

  // One with the file's name in lower case is taken too, so that its fault is named.
  const isSkill = (folder: string) =>
    [SKILL_FILE, SKILL_FILE.toLowerCase()].some((name) => existsSync(join(folder, name)));
  const found = isSkill(path)
    ? [path]
    : names
        .sort()
        .map((name) => join(path, name))
        .filter(isSkill);
  if (found.length > 0) return Promise.all(found.map((folder) => realpath(folder)));
  const message = `${JSON.stringify(given)} holds no skill. Name a folder with a ${SKILL_FILE} in it, or the folder just above.`;
  throw new CodewrightError('invalid-file', message);
}

async function readSkill(folder: string): Promise<Skill> {
  const path = join(folder, SKILL_FILE);
  if (!existsSync(path)) throw new Error(`its file's name must be ${SKILL_FILE}, in capitals`);
  const tooLarge = () => new Error('it is over 1 MB; move the details to files beside it');
  const content = decodeText(await readHostFile(path, MAX_FILE_BYTES, tooLarge), 'it');

  const found = FRONT_MATTER.exec(content.replace(/\r\n?/g, '\n'));
  if (found?.index !== 0) {
    throw new Error('it must begin with its name and description, between two lines of ---');
  }
  const { parseDocument } = await import('yaml');
  // The line break stands for the first `---`, so that an error gives the file's own line.
  const document = parseDocument(`\n${found[1]}`);
  const [mistake] = document.errors;
  if (mistake) {
    const [words] = mistake.message.split(':\n');
    throw new Error(`its front matter is not YAML (${words}). Put quotes round text that has ": "`);
  }

  const { data, error } = frontMatter.safeParse(document.toJS());
  if (data) return { ...data, folder };
  const issues = error.issues.map(
    ({ path, message }) => `its ${path[0]?.toString() ?? 'front matter'} ${message}`,
  );
  throw new Error(issues.join('; '));
}

/** A sandbox's options, with a mount for each skill. Code on `local` reads the host's files as it is. */
export function withSkills(options: SandboxOptions, skills: readonly Skill[]): SandboxOptions {
  if (skills.length === 0 || options.backend === 'local') return options;
  const mounts = skills.map(({ name, folder }) => ({ source: folder, target: `/skills/${name}` }));
  return { ...options, mounts: [...(options.mounts ?? []), ...mounts] };
}

/** The part of a prompt that lists the skills. Empty if there are none. */
export function describeSkills(skills: readonly Skill[], sandbox: Sandbox): string {
  if (skills.length === 0) return '';
  const lines = skills.map((skill) => {
    const description = truncate(
      skill.description.trim().replace(/\s+/g, ' '),
      MAX_DESCRIPTION_CHARS,
    );
    return `- ${skill.name} (${posix.join(placeOf(skill, sandbox), SKILL_FILE)}): ${description}`;
  });
  const how = sandbox.capabilities.includes('subprocess')
    ? 'subprocess.run([sys.executable, path, …])'
    : "runpy.run_path(path, run_name='__main__'), after setting sys.argv";
  return `You have these skills. When a task fits one, first print its ${SKILL_FILE}, and then follow \
it. Its paths are relative to its own folder, which you cannot write to. Run its Python scripts with ${how}.
${lines.join('\n')}`;
}

/** Whether a mount is one that {@link withSkills} made. */
export function isSkillMount({ source }: Mount, skills: readonly Skill[]): boolean {
  return skills.some(({ folder }) => folder === source);
}

function placeOf({ name, folder }: Skill, { backend, mounts }: Sandbox): string {
  if (backend === 'local') return folder;
  for (const { source, target } of mounts.toReversed()) {
    const way = relative(source, folder).split(sep);
    if (way[0] !== '..') return posix.join(target, ...way);
  }
  const message = `The sandbox that this agent shares cannot read the skill "${name}". Add ${JSON.stringify(folder)}, or a folder above it, to that sandbox's \`mounts\`.`;
  throw new CodewrightError('invalid-option', message);
}
