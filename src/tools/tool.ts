import type { StandardSchemaV1 } from '@standard-schema/spec';
import * as z from 'zod';
import { callback, milliseconds, optionsObject, parseOptions } from '../core/options.js';
import { type JsonSchema, schemaOption } from './schema.js';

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

/** A TypeScript function that sandboxed code may call. Make one with {@link tool}. */
export interface Tool<Input = unknown, Output = unknown> {
  /** In Python it becomes an identifier: `get-user` is `get_user`. */
  name: string;
  /** The docstring that the model reads. */
  description: string;
  /** An object schema, whose properties are the parameters. Without it the tool takes none. */
  input?: StandardSchemaV1<unknown, Input> | JsonSchema;
  /** The return type that the model is shown. Results are not checked against it. */
  output?: StandardSchemaV1<unknown, Output> | JsonSchema;
  /** Whether a call must pass `onApproval` first. */
  // Written as a method so that tools with different inputs fit in one array.
  needsApproval?:
    | boolean
    | {
        check(input: Input, run: Pick<ToolContext, 'context'>): boolean | Promise<boolean>;
      }['check'];
  /** Overrides the sandbox's `limits.toolTimeoutMs` for this tool. */
  timeoutMs?: number;
  /**
   * Names the set that it came with, such as an MCP server. When over 20 tools have a group, the
   * prompt only names them, and the code looks up those that it needs.
   */
  group?: string;
  /** Once a call has succeeded, the cell that made it ends, as it does after a handoff. */
  endsCell?: boolean;
  /** It returns `{ value, define }`. The kernel defines those Python tools, and gives `value`. */
  definesTools?: boolean;
  /** A call that was cut off may be entered again, as it keeps its own place in the journal. */
  resumable?: boolean;
  /** Gets validated input. A throw reaches the code as a `ToolError` with the same message. */
  execute(input: Input, context: ToolContext): NoInfer<Output> | Promise<NoInfer<Output>>;
}

const toolDefinition = optionsObject({
  name: z.string().min(1).max(200),
  description: z.string(),
  input: schemaOption.optional(),
  output: schemaOption.optional(),
  needsApproval: z.union([z.boolean(), callback], 'expected a boolean or a function').optional(),
  timeoutMs: milliseconds.optional(),
  group: z.string().optional(),
  endsCell: z.boolean().optional(),
  definesTools: z.boolean().optional(),
  resumable: z.boolean().optional(),
  execute: callback,
});

/** Defines a tool. The type of `execute`'s input is inferred from the schema. */
export function tool<Input = Record<string, unknown>, Output = unknown>(
  definition: Tool<Input, Output>,
): Tool<Input, Output> {
  const name = typeof definition?.name === 'string' ? ` "${definition.name}"` : '';
  parseOptions(toolDefinition, definition, `tool${name}`);
  return definition;
}
