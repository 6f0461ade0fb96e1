/** The registry as users see it. It checks their arguments, and has the rules on changing tools. */
import { resolve } from 'node:path';
import * as z from 'zod';
import type { ToolLibrary } from '../../agent/library.js';
import { CodewrightError } from '../../core/errors.js';
import { optionsObject, parseOptions } from '../../core/options.js';
import { isRecord } from '../../core/values.js';
import type { PythonTool } from '../../tools/tool.js';
import { libraryOf } from '../library.js';
import type { ToolSummary, ToolVersion } from './catalogue.js';
import { explaining, RegistryFolder } from './folder.js';

/** Tested Python tools in plain files, which processes may share. A `Toolsmith` adds them. */
export interface Registry extends ToolLibrary {
  /** The absolute path of its folder. */
  readonly folder: string;
  /** By name. */
  list(options?: { kind?: 'all' | 'generated' | 'predefined' }): Promise<ToolSummary[]>;
  /** By the words of names, descriptions and tags. The best 5 by default. */
  search(query: string, options?: { limit?: number }): Promise<ToolSummary[]>;
  /** Oldest first. */
  versions(name: string): Promise<ToolVersion[]>;
  /** Of the active version, by default. */
  source(name: string, options?: { version?: number }): Promise<string>;
  /** A tool for `tools`. The active version, by default. */
  load(name: string, options?: { version?: number }): Promise<PythonTool>;
  /** Changes how a tool is described and found. Its versions stay as they are. */
  update(name: string, metadata: { description?: string; tags?: readonly string[] }): Promise<void>;
  /** Makes a version the active one, until a newer is registered. */
  rollback(name: string, version: number): Promise<void>;
  /** Deletes all the versions of a tool that is not predefined. */
  delete(name: string): Promise<void>;
}

const version = z.int().min(1);
const versionOptions = optionsObject({ version: version.optional() });
const kind = z.enum(['all', 'generated', 'predefined']);
const listOptions = optionsObject({ kind: kind.default('all') });
const searchOptions = optionsObject({ limit: z.int().min(1).default(5) });
const tag = z
  .string()
  .trim()
  .regex(/^.{1,100}$/, 'expected a word or a few');

/** Checks what `update` takes. */
export const toolMetadata = optionsObject({
  description: z.string().trim().min(1).max(4000).optional(),
  tags: z.array(tag).max(50).optional(),
});

/** Checks a `registry` option. */
export const registryOption = z.custom(
  (given) => isRecord(given) && isRecord(given.library) && typeof given.folder === 'string',
  'expected a registry: await openRegistry(folder)',
);

/** Opens the registry in a folder, which is made when the first tool is registered. */
export async function openRegistry(folder: string): Promise<Registry> {
  parseOptions(z.string('give the path of a folder').min(1), folder, 'openRegistry');
  /** Makes a method of `work`, which throws the system's errors. */
  const method =
    <Given extends unknown[], Result>(work: (...given: Given) => Result) =>
    async (...given: Given) =>
      explaining(folder, () => work(...given));
  const files = explaining(folder, () => new RegistryFolder(resolve(folder)));
  const versionIn = (options: unknown) => parseOptions(versionOptions, options, 'registry').version;

  return {
    folder: files.path,
    library: libraryOf(files),
    source: method((name, options = {}) => files.read(name, versionIn(options)).source),
    load: method((name, options = {}) => files.load(name, versionIn(options))),

    list: method((options = {}) => {
      const { kind } = parseOptions(listOptions, options, 'registry.list');
      return files.list().filter((tool) => kind === 'all' || tool.kind === kind);
    }),

    search: method((query, options = {}) =>
      files.search(String(query), parseOptions(searchOptions, options, 'registry.search').limit),
    ),

    versions: method((name) => {
      const { versions } = files.existing(name);
      const active = files.activeAmong(name, versions);
      return versions.map((version) => {
        const { source: _, ...record } = files.readVersion(name, version);
        return { ...record, active: version === active, usage: files.usageOf(name, version) };
      });
    }),

    update: method((name, given) => {
      const { description, tags } = parseOptions(toolMetadata, given, 'registry.update');
      files.existing(name);
      if (description) files.writeNote(name, 'description.txt', `${description}\n`);
      if (tags) files.writeNote(name, 'tags.txt', tags.map((tag) => `${tag}\n`).join(''));
    }),

    rollback: method((name, to) => {
      const active = parseOptions(version, to, 'registry.rollback');
      const { highest } = files.existing(name);
      // Throws if that version is missing or edited.
      files.load(name, active);
      files.writeNote(name, 'active.json', `${JSON.stringify({ active, highest })}\n`);
    }),

    delete: method((name) => {
      const { highest } = files.existing(name);
      const refusal = `${name} is predefined, so it cannot be deleted.`;
      if (files.isPredefined(name)) throw new CodewrightError('tool-protected', refusal);
      files.remove(name, highest);
    }),
  };
}
