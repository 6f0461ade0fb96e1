/** The two kinds of tool: a function on the host, and a saved Python function. */

import type { StandardSchemaV1 } from '@standard-schema/spec';
import * as z from 'zod';
import { callback, milliseconds, optionsObject, parseOptions } from '../core/options.js';
import { isRecord } from '../core/values.js';
import { type JsonSchema, schemaOption } from './schema.js';
import { toDocstring } from './syntax.js';

/** What a tool is told about the call that it serves. */
export interface ToolContext {
  /** Aborts when the call times out, or its cell is stopped or ends. */
  signal: AbortSignal;
  callId: string;
  /** Absent when the kernel is used without an agent. */
  runId?: string;
  /** The `context` that the run was given, if any. */
  context?: unknown;
}

const toolDefinition = optionsObject({
  /** In Python it becomes an identifier: `get-user` is `get_user`. */
  name: z.string().min(1).max(200),
  /** The docstring that the model reads. */
  description: z.string(),
  input: schemaOption.optional(),
  output: schemaOption.optional(),
  needsApproval: z.union([z.boolean(), callback], 'expected a boolean or a function').optional(),
  /** Overrides the sandbox's `limits.toolTimeoutMs` for this tool. */
  timeoutMs: milliseconds.optional(),
  /**
   * Names the set that it came with, such as an MCP server. When over 20 tools have a group, the
   * prompt only names them, and the code looks up those that it needs.
   */
  group: z.string().optional(),
  /** On how to use it and its like. The prompt has the same text once, however many tools have it. */
  instructions: z.string().optional(),
  /** It checks its own arguments, as an MCP server does. `input` is shown, and refuses nothing. */
  checksInput: z.boolean().optional(),
  /** Once a call has succeeded, the cell that made it ends, as it does after a handoff. */
  endsCell: z.boolean().optional(),
  /** It returns `{ value, define }`. The kernel defines those Python tools, and gives `value`. */
  definesTools: z.boolean().optional(),
  /** A call that was cut off may be entered again, as it keeps its own place in the journal. */
  resumable: z.boolean().optional(),
  execute: callback,
});

/** A TypeScript function that sandboxed code may call. Make one with {@link tool}. */
export interface Tool<Input = unknown, Output = unknown> extends z.input<typeof toolDefinition> {
  /** An object schema, whose properties are the parameters. Without it the tool takes none. */
  input?: StandardSchemaV1<unknown, Input> | JsonSchema;
  /** The return type that the model is shown. Results are not checked against it. */
  output?: StandardSchemaV1<unknown, Output> | JsonSchema;
  /** Whether a call must pass `onApproval` first. */
  // Written as a method so that tools with different inputs fit in one array.
  needsApproval?:
    | boolean
    | {
        check(
          input: Input,
          call: Partial<Pick<ToolContext, 'context' | 'callId'>>,
        ): boolean | Promise<boolean>;
      }['check'];
  /**
   * Gets validated input. A throw reaches the code as a `ToolError` with the same message. A `File`
   * in the result is put in the working folder, and the code gets its name.
   */
  execute(input: Input, context: ToolContext): NoInfer<Output> | Promise<NoInfer<Output>>;
}

/** Defines a tool. The type of `execute`'s input is inferred from the schema. */
export function tool<Input = Record<string, unknown>, Output = unknown>(
  definition: Tool<Input, Output>,
): Tool<Input, Output> {
  const name = typeof definition?.name === 'string' ? ` "${definition.name}"` : '';
  parseOptions(toolDefinition, definition, `tool${name}`);
  return definition;
}

/** What a kernel needs in order to define a Python tool. */
export interface Definition {
  name: string;
  version: number;
  description: string;
  /** Such as `scale(a: int) -> int`. */
  signature: string;
  source: string;
  /** The saved tools that it calls, itself or through others. Only it can see them. */
  needs?: Definition[];
  /** What it needs installed, such as `pandas`. */
  packages?: string[];
}

/** Totals over the calls to one version of a Python tool. */
export interface ToolUsage {
  calls: number;
  failures: number;
  totalMs: number;
  /** A few of a cell's calls that failed or were slow, each as the JSON of a test case. */
  samples?: string[];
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
  /** Hears of the calls in a cell to it, and to each that it `needs`, once the cell has ended. */
  onUse?(usage: ToolUsage): void;
}

/** A tool of either kind. */
export type AnyTool = Tool | PythonTool;

/** Whether a tool runs in the kernel, and not on the host. */
export function isPythonTool(given: AnyTool): given is PythonTool {
  return isRecord(given) && given.kind === 'python' && typeof given.source === 'string';
}

/** The part of a Python tool that is sent to a kernel. */
export function definitionOf(given: Definition): Definition {
  const { name, version, description, signature, source, needs, packages } = given;
  return {
    ...{ name, version, description, signature, source },
    ...(needs?.length && { needs }),
    ...(packages?.length && { packages }),
  };
}

/** The `def` that a model is shown. */
export function declarationOf({
  signature,
  description,
}: Pick<Definition, 'signature' | 'description'>): string {
  return `def ${signature}:\n${toDocstring(description)}`;
}
