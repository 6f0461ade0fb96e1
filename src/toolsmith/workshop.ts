import * as z from 'zod';
import type { Sandbox } from '../backends/sandbox.js';
import { milliseconds, optionsObject, parseOptions } from '../core/options.js';
import type { ApprovalHandler } from '../kernel/mediator.js';
import type { Model } from '../models/model.js';
import type { Tool } from '../tools/tool.js';
import type { Catalogue } from './registry/catalogue.js';
import {
  type ValidatorOptions,
  type ValidatorSettings,
  validatorOptions,
} from './validator/options.js';

/** How tools are made. */
export interface WorkshopOptions {
  validator?: ValidatorOptions;
  /** The time limit of each test case. Default: 10,000. */
  timeoutMs?: number;
  /** How often the model may try, for one tool. Default: 3. */
  maxAttempts?: number;
  /** Whether a tool that has passed must be approved too, as a call to `register_tool`. */
  needsApproval?: boolean;
}

/** Checks {@link WorkshopOptions}. */
export const workshopOptions = optionsObject({
  validator: validatorOptions.prefault({}),
  timeoutMs: milliseconds.default(10_000),
  maxAttempts: z.int().min(1).default(3),
  needsApproval: z.boolean().default(false),
});

/** All that goes into making a tool. */
export interface Workshop {
  catalogue: Catalogue;
  sandbox(): Promise<Sandbox>;
  model(): Model;
  /** Those that a tool may call. Its tests get mocks of them. */
  hostTools: readonly Tool[];
  validator: ValidatorSettings;
  timeoutMs: number;
  maxAttempts: number;
  needsApproval: boolean;
  onApproval?: ApprovalHandler | undefined;
}

/** Fills in the defaults. */
export function settingsOf(options: WorkshopOptions) {
  const { validator, timeoutMs, maxAttempts, needsApproval } = options;
  const parsed = parseOptions(
    workshopOptions,
    { validator, timeoutMs, maxAttempts, needsApproval },
    'new Toolsmith',
  );
  return { ...parsed, validator: { ...parsed.validator, rules: validator?.rules } };
}
