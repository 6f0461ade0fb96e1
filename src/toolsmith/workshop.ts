// FORWARD: use options.ts. For `settingsOf`, use what `parseOptions` returns.
import * as z from 'zod';
import { type ToolMakingOptions, toolMakingOptions } from './options.js';

export type { ToolMaking as Workshop, ToolMakingOptions as WorkshopOptions } from './options.js';
export const workshopOptions = toolMakingOptions;
export const settingsOf = (options: ToolMakingOptions) =>
  z.object(toolMakingOptions.shape).parse(options);
