/** The subcommands of `codewright tools` that need only the registry. */

import { writeFile } from 'node:fs/promises';
import { createTwoFilesPatch } from 'diff';
import { registryFolder } from '../config/files.js';
import { CodewrightError, messageOf } from '../core/errors.js';
import { truncate } from '../core/text.js';
import type { ToolSummary, ToolVersion } from '../toolsmith/registry/catalogue.js';
import { openRegistry, type Registry } from '../toolsmith/registry/registry.js';
import { showCase } from '../toolsmith/tester/test-case.js';
import { UsageError } from './exit.js';
import type { AgentFlags } from './flags.js';
import type { Session } from './session.js';
import { loadConfig } from './settings.js';
import { print, printJson, say } from './terminal/print-result.js';

const MAX_FOUND = 20;

/** `roman@2` is version 2 of `roman`. */
export function splitVersion(given: string): { name: string; version: number | undefined } {
  const [, name = given, version] = /^(.*)@v?(\d+)$/.exec(given) ?? [];
  return { name, version: version === undefined ? undefined : Number(version) };
}

/** All the tools, or those that the words find. */
export async function listTools(
  _: Session,
  words: string[],
  flags: AgentFlags & { kind?: 'all' | ToolSummary['kind'] },
) {
  const registry = await registryOf(flags);
  const { kind = 'all' } = flags;
  const isOfKind = (tool: ToolSummary) => kind === 'all' || tool.kind === kind;
  const found =
    words.length > 0 &&
    (await registry.search(words.join(' '), { limit: Number.MAX_SAFE_INTEGER }));
  const tools = found ? found.filter(isOfKind).slice(0, MAX_FOUND) : await registry.list({ kind });
  if (flags.json) return printJson(tools);
  if (tools.length === 0) {
    const advice =
      kind === 'predefined'
        ? '`codewright tools add --predefined` adds one.'
        : '`codewright tools create` makes one.';
    return say(`There are no such tools. ${advice}`);
  }
  print(...tools.map(describeTool));
}

/** A version's code and cases, and the tool's history. */
export async function showTool(_: Session, given: string, flags: AgentFlags) {
  const registry = await registryOf(flags);
  const { name, version } = splitVersion(given);
  const source = await registry.source(name, { version });
  const versions = await registry.versions(name);
  const shown = versions.find((each) => (version ? each.version === version : each.active));
  if (flags.json) return printJson({ name, version: shown?.version, source, versions });

  const cases = shown?.tests.map((each) => `  ${showCase(each)}`) ?? [];
  print(`${source}\nCases of version ${shown?.version}:`, ...cases);
  print('', 'Versions:', ...versions.map(describeVersion));
}

/** By default, from the version before the active one to that. */
export async function diffTool(
  _: Session,
  name: string,
  from: number | undefined,
  to: number | undefined,
  flags: AgentFlags,
) {
  const registry = await registryOf(flags);
  const versions = await registry.versions(name);
  const newer = to ?? versions.find(({ active }) => active)?.version ?? 0;
  const older = from ?? versions.findLast(({ version }) => version < newer)?.version;
  if (older === undefined) {
    throw new UsageError(`${name} has no version before ${newer}. Name two versions to compare.`);
  }

  const before = await registry.source(name, { version: older });
  const after = await registry.source(name, { version: newer });
  const patch = createTwoFilesPatch(`${name}@${older}`, `${name}@${newer}`, before, after);
  print(patch.slice(patch.indexOf('--- ')).trimEnd());
}

/** Writes these tools, or all, as one file. No file that is there is replaced. */
export async function exportTools(_: Session, names: string[], flags: AgentFlags) {
  const text = await (await registryOf(flags)).export(names.length > 0 ? names : undefined);
  if (flags.out === undefined) return print(text.trimEnd());
  await writeFile(flags.out, text, { flag: 'wx' }).catch((cause: unknown) => {
    const message = `Could not write ${flags.out}: ${messageOf(cause)}. Name a new file.`;
    throw new CodewrightError('file-error', message, { cause });
  });
  say(
    `Wrote ${flags.out}. It has the tools' cases, so check what data is in them before you share it.`,
  );
}

/** Makes a version the active one. */
export async function rollBackTool(_: Session, name: string, version: number, flags: AgentFlags) {
  await (await registryOf(flags)).rollback(name, version);
  say(`Version ${version} of ${name} is active.`);
}

/** Deletes all of a tool's versions. */
export async function deleteTool(_: Session, name: string, flags: AgentFlags) {
  await (await registryOf(flags)).delete(name);
  say(`Deleted ${name}.`);
}

async function registryOf(flags: AgentFlags): Promise<Registry> {
  return openRegistry(registryFolder(await loadConfig(flags), flags.registry));
}

function describeTool(tool: ToolSummary): string {
  if (tool.problem) return `${tool.name}  [unreadable]\n    ${tool.problem}`;
  const notes = [
    `v${tool.version}`,
    tool.kind === 'predefined' && tool.kind,
    tool.edited && 'edited',
    ...[...tool.needs, ...tool.packages].map((each) => `needs ${each}`),
  ];
  const gist = truncate(tool.description.split(/\r?\n/)[0] ?? '', 100);
  return `${tool.signature}  [${notes.filter(Boolean).join(', ')}]\n    ${gist}`;
}

function describeVersion(described: ToolVersion): string {
  const { version, active, edited, createdAt, origin, usage } = described;
  const notes = [
    createdAt.slice(0, 10),
    origin.model
      ? `${origin.kind === 'improved' ? 'improved ' : ''}by ${origin.model}`
      : origin.kind,
    `${usage.calls} calls, ${usage.failures} failed, ${Math.round(usage.totalMs)} ms`,
    edited && 'EDITED BY HAND',
  ];
  return `${active ? '*' : ' '} ${version}  ${notes.filter(Boolean).join('  ')}`;
}
