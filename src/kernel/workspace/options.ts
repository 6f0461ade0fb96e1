import * as z from 'zod';
import { listOf, optionsObject } from '../../core/options.js';

const folderPath = z.string().min(1, 'expected a folder. For the current one, use "."');

const workspaceObject = optionsObject({
  /** The folder on the host. */
  path: folderPath,
  /** Patterns, as in `.gitignore`, of files to let in though git ignores them or they are `.env` files. */
  include: listOf(z.string().min(1)).optional(),
  /** Patterns of more files to keep out, even if git tracks them. These win over `include`. */
  exclude: listOf(z.string().min(1)).optional(),
});

/** Checks a sandbox's `workspace`. */
export const workspaceOption = z.union(
  [folderPath, workspaceObject],
  'expected a folder, or { path, include, exclude }',
);

/** A sandbox's `workspace`, in its long form. */
export type WorkspaceSettings = z.output<typeof workspaceObject>;

/** The long form of a `workspace`. */
export function workspaceSettingsOf(given: z.output<typeof workspaceOption>): WorkspaceSettings {
  return typeof given === 'string' ? { path: given } : given;
}
