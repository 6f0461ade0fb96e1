import * as z from 'zod';
import type { Sandbox } from '../backends/sandbox.js';
import { milliseconds, optionsObject } from '../core/options.js';
import type { ApprovalHandler } from '../kernel/call-handler.js';
import type { Model } from '../models/model.js';
import type { Tool } from '../tools/tool.js';
import type { RegistryFolder } from './registry/folder.js';
import { validatorOptions } from './validator/options.js';

/** Checks {@link ToolMakingOptions}, and fills in their defaults. */
export const toolMakingOptions = optionsObject({
  /** What the code of a tool may not do. */
  validator: validatorOptions.prefault({}),
  /** The time limit of each test case. */
  timeoutMs: milliseconds.default(10_000),
  /** How often the model may try, for one tool. */
  maxAttempts: z.int().min(1).default(3),
  /** Whether a tool that has passed must be approved too, as a call to `register_tool`. */
  needsApproval: z.boolean().default(false),
});

/** How tools are made. */
export interface ToolMakingOptions extends z.input<typeof toolMakingOptions> {}

/** All that goes into making a tool: those options, and what the work is done with. */
export interface ToolMaking extends z.output<typeof toolMakingOptions> {
  folder: RegistryFolder;
  sandbox(): Promise<Sandbox>;
  model(): Model;
  /** Those that a tool may call. Its tests get mocks of them. */
  hostTools: readonly Tool[];
  onApproval?: ApprovalHandler | undefined;
}
