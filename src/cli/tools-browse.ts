/** The subcommands of `codewright tools` that need only the registry. */
import { createTwoFilesPatch } from 'diff';
import { registryFolder } from '../config/files.js';
import { printable, truncate } from '../core/text.js';
import { toLiteral } from '../tools/syntax.js';
import type { ToolSummary, ToolVersion } from '../toolsmith/registry/catalogue.js';
import { openRegistry, type Registry } from '../toolsmith/registry/registry.js';
import { UsageError } from './exit.js';
import type { AgentFlags } from './flags.js';
import { loadConfig } from './settings.js';
import { printJson } from './terminal/print-result.js';

/** The flags of those subcommands. */
export interface BrowseFlags extends AgentFlags {
  kind?: 'all' | 'generated' | 'predefined';
}

const MAX_FOUND = 20;

const print = (lines: string[]) => void process.stdout.write(printable(`${lines.join('\n')}\n`));

/** `roman@2` is version 2 of `roman`. */
export function splitVersion(given: string): { name: string; version: number | undefined } {
  const [, name = given, version] = /^(.*)@v?(\d+)$/.exec(given) ?? [];
  return { name, version: version === undefined ? undefined : Number(version) };
}

/** All the tools, or those that the words find. */
export async function listTools(words: string[], flags: BrowseFlags): Promise<void> {
  const registry = await registryOf(flags);
  const { kind = 'all' } = flags;
  const isOfKind = (tool: ToolSummary) => kind === 'all' || tool.kind === kind;
  const tools =
    words.length > 0
      ? registry.catalogue.search(words.join(' '), MAX_FOUND, isOfKind)
      : await registry.list({ kind });
  if (flags.json) return printJson(tools);
  if (tools.length === 0) {
    const advice =
      kind === 'predefined'
        ? '`codewright tools add --predefined` adds one.'
        : '`codewright tools create` makes one.';
    return void process.stderr.write(`There are no such tools. ${advice}\n`);
  }

  print(
    tools.map((tool) => {
      if (tool.problem) return `${tool.name}  [unreadable]\n    ${tool.problem}`;
      const notes = [
        `v${tool.version}`,
        tool.kind === 'predefined' && tool.kind,
        tool.edited && 'edited',
      ];
      return `${tool.signature}  [${notes.filter(Boolean).join(', ')}]\n    ${truncate(tool.description.split('\n')[0] ?? '', 100)}`;
    }),
  );
}

/** A version's code and cases, and the tool's history. */
export async function showTool(given: string, flags: BrowseFlags): Promise<void> {
  const registry = await registryOf(flags);
  const { name, version } = splitVersion(given);
  const [source, versions] = [
    await registry.source(name, { version }),
    await registry.versions(name),
  ];
  const shown = versions.find((each) => (version ? each.version === version : each.active));
  if (flags.json) return printJson({ name, version: shown?.version, source, versions });

  const cases = shown?.tests.map((each) => `  ${toLiteral(each)}`) ?? [];
  print([
    source,
    `Cases of version ${shown?.version}:`,
    ...cases,
    '',
    'Versions:',
    ...versions.map(describeVersion),
  ]);
}

/** By default, from the version before the active one to that. */
export async function diffTool(
  name: string,
  from: number | undefined,
  to: number | undefined,
  flags: BrowseFlags,
): Promise<void> {
  const registry = await registryOf(flags);
  const versions = await registry.versions(name);
  const newer = to ?? versions.find(({ active }) => active)?.version ?? 0;
  const older = from ?? versions.findLast(({ version }) => version < newer)?.version;
  if (older === undefined) {
    throw new UsageError(`${name} has no version before ${newer}. Name two versions to compare.`);
  }

  const [before, after] = [
    await registry.source(name, { version: older }),
    await registry.source(name, { version: newer }),
  ];
  const patch = createTwoFilesPatch(`${name}@${older}`, `${name}@${newer}`, before, after);
  print([patch.slice(patch.indexOf('--- ')).trimEnd()]);
}

/** Makes a version the active one. */
export async function rollBackTool(
  name: string,
  version: number,
  flags: BrowseFlags,
): Promise<void> {
  await (await registryOf(flags)).rollback(name, version);
  process.stderr.write(`Version ${version} of ${name} is active.\n`);
}

/** Deletes all of a tool's versions. */
export async function deleteTool(name: string, flags: BrowseFlags): Promise<void> {
  await (await registryOf(flags)).delete(name);
  process.stderr.write(`Deleted ${name}.\n`);
}

async function registryOf(flags: BrowseFlags): Promise<Registry> {
  return openRegistry(registryFolder(await loadConfig(flags), flags.registry));
}

function describeVersion({
  version,
  active,
  edited,
  createdAt,
  origin,
  usage,
}: ToolVersion): string {
  const notes = [
    createdAt.slice(0, 10),
    origin.model ? `by ${origin.model}` : origin.kind,
    `${usage.calls} calls, ${usage.failures} failed, ${Math.round(usage.totalMs)} ms`,
    edited && 'EDITED BY HAND',
  ];
  return `${active ? '*' : ' '} ${version}  ${notes.filter(Boolean).join('  ')}`;
}
