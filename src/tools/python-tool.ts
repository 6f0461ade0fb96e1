import { isRecord } from '../core/values.js';
import { toDocstring } from './python-syntax.js';
import type { Tool } from './tool.js';

/** What a kernel needs in order to define a Python tool. */
export interface Definition {
  name: string;
  version: number;
  description: string;
  /** Such as `scale(a: int) -> int`. */
  signature: string;
  source: string;
}

/** How a version of a Python tool has fared. */
export interface ToolUsage {
  calls: number;
  failures: number;
  totalMs: number;
}

/** A tested Python function from a registry. It runs in the kernel that calls it, and nowhere else. */
export interface PythonTool extends Definition {
  kind: 'python';
  /** Its parameters, as JSON Schema. */
  input: Record<string, unknown>;
  /** The host tools that it calls, by their Python names. */
  uses: string[];
  /** As a {@link Tool}'s `group`. */
  group?: string;
  /** Hears of its calls in a cell, once that has ended. */
  onUse?(usage: ToolUsage): void;
}

/** What a `tools` option may hold. */
export type AnyTool = Tool | PythonTool;

// FORWARD: set `definesTools` on the tool.
export const DEFINES_TOOLS = 'definesTools';

/** Tells the two kinds apart. */
export function isPythonTool(given: AnyTool): given is PythonTool {
  return isRecord(given) && given.kind === 'python' && typeof given.source === 'string';
}

/** Just what is sent to a kernel. */
export function definitionOf({
  name,
  version,
  description,
  signature,
  source,
}: Definition): Definition {
  return { name, version, description, signature, source };
}

/** The `def` that a model is shown. */
export function declarationOf({ signature, description }: Omit<Definition, 'source'>): string {
  return `def ${signature}:\n${toDocstring(description)}`;
}
