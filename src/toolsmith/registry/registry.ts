/** The registry as users see it. It checks their arguments, and has the rules on changing tools. */
import { resolve } from 'node:path';
import * as z from 'zod';
import type { ToolLibrary } from '../../agent/library.js';
import { CodewrightError } from '../../core/errors.js';
import { optionsObject, parseOptions } from '../../core/options.js';
import { isRecord } from '../../core/values.js';
import type { PythonTool } from '../../tools/tool.js';
import { libraryOf } from '../library.js';
import { writeBundle } from './bundle.js';
import { type ToolSummary, type ToolVersion, toolMetadata } from './catalogue.js';
import { dependantsOf } from './dependencies.js';
import { explaining, RegistryFolder } from './folder.js';

/** Tested Python tools in plain files, which processes may share. A `Toolsmith` adds them. */
export interface Registry extends ToolLibrary {
  /** The absolute path of its folder. */
  readonly folder: string;
  /** Whether it keeps the calls that failed or were slow. */
  readonly recordCalls: boolean;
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
  /** Deletes all the versions of a tool that is not predefined, and that no other calls. */
  delete(name: string): Promise<void>;
  /** The text of a file for `toolsmith.import`: these tools with those that they call. Default: all. */
  export(names?: readonly string[]): Promise<string>;
}

const version = z.int().min(1);
const versionOptions = optionsObject({ version: version.optional() });
const kind = z.enum(['all', 'generated', 'predefined']);
const listOptions = optionsObject({ kind: kind.default('all') });
const searchOptions = optionsObject({ limit: z.int().min(1).default(5) });

const registryOptions = optionsObject({
  /** Keeps the latest calls that failed or were slow, in the cache folder, for `toolsmith.improve`. */
  recordCalls: z.boolean().default(true),
});

/** The options of `openRegistry`. */
export interface RegistryOptions extends z.input<typeof registryOptions> {}

/** Checks a `registry` option. */
export const registryOption = z.custom(
  (given) => isRecord(given) && isRecord(given.library) && typeof given.folder === 'string',
  'expected a registry: await openRegistry(folder)',
);

/** Opens the registry in a folder, which is made when the first tool is registered. */
export async function openRegistry(
  folder: string,
  options: RegistryOptions = {},
): Promise<Registry> {
  parseOptions(z.string('give the path of a folder').min(1), folder, 'openRegistry');
  const settings = parseOptions(registryOptions, options, 'openRegistry');
  /** Makes a method of `work`, which throws the system's errors. */
  const method =
    <Given extends unknown[], Result>(work: (...given: Given) => Result) =>
    async (...given: Given) =>
      explaining(folder, () => work(...given));
  const files = explaining(folder, () => new RegistryFolder(resolve(folder), settings));
  const versionIn = (options: unknown) => parseOptions(versionOptions, options, 'registry').version;

  return {
    folder: files.path,
    ...settings,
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
      const metadata = parseOptions(toolMetadata, given, 'registry.update');
      files.existing(name);
      files.describe(name, metadata);
    }),

    rollback: method((name, to) => {
      const active = parseOptions(version, to, 'registry.rollback');
      const { highest } = files.existing(name);
      // Throws if that version is missing or edited.
      files.load(name, active);
      for (const caller of files.list().filter(({ needs }) => needs.includes(name))) {
        const tested = files.read(caller.name).needs?.[name] ?? 0;
        if (tested <= active) continue;
        const message = `${caller.name} calls ${name}, and has only been tested with it from version ${tested} on. Roll back or delete ${caller.name} first.`;
        throw new CodewrightError('tool-protected', message);
      }
      files.writeNote(name, 'active.json', `${JSON.stringify({ active, highest })}\n`);
    }),

    delete: method((name) => {
      const { highest } = files.existing(name);
      const refusal = `${name} is predefined, so it cannot be deleted.`;
      if (files.isPredefined(name)) throw new CodewrightError('tool-protected', refusal);
      const callers = dependantsOf(name, files.list()).join(' and ');
      if (callers) {
        const message = `${callers} would not work without ${name}. Delete or change that first.`;
        throw new CodewrightError('tool-protected', message);
      }
      files.remove(name, highest);
    }),

    export: method((given) => {
      const names = parseOptions(z.array(z.string()).optional(), given, 'registry.export');
      return writeBundle(files, names ?? files.list().map(({ name }) => name));
    }),
  };
}
