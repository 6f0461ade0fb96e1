/** The registry as users see it. It checks their arguments, and the catalogue does the work. */
import { resolve } from 'node:path';
import * as z from 'zod';
import type { ToolLibrary } from '../../agent/library.js';
import { optionsObject, parseOptions } from '../../core/options.js';
import { isRecord } from '../../core/values.js';
import type { PythonTool } from '../../tools/tool.js';
import type { Catalogue, ToolSummary, ToolVersion } from './catalogue.js';
import { explaining } from './folder.js';

/**
 * Tested Python tools in a folder of plain files, which processes may share. A `Toolsmith` adds
 * them.
 */
export interface Registry extends ToolLibrary {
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
  /** @internal The same tools, with the operations that the toolsmith and the commands need. */
  readonly catalogue: Catalogue;
}

const version = z.int().min(1);
const versionOptions = optionsObject({ version: version.optional() });
const listOptions = optionsObject({
  kind: z.enum(['all', 'generated', 'predefined']).default('all'),
});
const searchOptions = optionsObject({ limit: z.int().min(1).default(5) });

/** Checks what `update` takes. */
export const toolMetadata = optionsObject({
  description: z.string().trim().min(1).max(4000).optional(),
  tags: z
    .array(
      z
        .string()
        .trim()
        .regex(/^.{1,100}$/, 'expected a word or a few'),
    )
    .max(50)
    .optional(),
});

/** Checks a `registry` option. */
export const registryOption = z.custom(
  (given) => isRecord(given) && isRecord(given.catalogue),
  'expected a registry: await openRegistry(folder)',
);

/** Opens the registry in a folder, which is made when the first tool is registered. */
export async function openRegistry(folder: string): Promise<Registry> {
  parseOptions(z.string('give the path of a folder').min(1), folder, 'openRegistry');
  const [{ Catalogue }, { libraryOf }] = await Promise.all([
    import('./catalogue.js'),
    import('../library.js'),
  ]);
  const guard = async <Result>(work: () => Result): Promise<Result> => explaining(folder, work);
  const catalogue = await guard(() => new Catalogue(resolve(folder)));
  const versionIn = (options: unknown) => parseOptions(versionOptions, options, 'registry').version;

  return {
    list: (options = {}) =>
      guard(() => catalogue.list(parseOptions(listOptions, options, 'registry.list').kind)),
    search: (query, options = {}) =>
      guard(() =>
        catalogue.search(
          String(query),
          parseOptions(searchOptions, options, 'registry.search').limit,
        ),
      ),
    versions: (name) => guard(() => catalogue.versions(name)),
    source: (name, options = {}) => guard(() => catalogue.read(name, versionIn(options)).source),
    load: (name, options = {}) => guard(() => catalogue.load(name, versionIn(options))),
    update: (name, given) =>
      guard(() => catalogue.update(name, parseOptions(toolMetadata, given, 'registry.update'))),
    rollback: (name, to) =>
      guard(() => catalogue.rollback(name, parseOptions(version, to, 'registry.rollback'))),
    delete: (name) => guard(() => catalogue.delete(name)),
    library: libraryOf(catalogue),
    catalogue,
  };
}
