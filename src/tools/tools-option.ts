/** All that a `tools` option may be, and the plain list that it stands for. */
import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { isRecord } from '../core/values.js';
import { type AiSdkToolSet, fromAiSdk, isAiSdkTool } from './ai-sdk-tools.js';
import type { AnyTool, Tool } from './tool.js';

/** An AI SDK tool set, or an array of tools and such sets. */
export type Tools<Own = AnyTool> = readonly (Own | AiSdkToolSet)[] | AiSdkToolSet;

/** Accepts {@link Tools} in an options object. Each tool is checked when it is named. */
export function toolsOption<Own = AnyTool>(): z.ZodCustom<Tools<Own>, Tools<Own>> {
  return z.custom<Tools<Own>>(
    (given) => Array.isArray(given) || isToolSet(given) || isAiSdkTool(given),
    'expected an array of tools, or an AI SDK tool set',
  );
}

/** The tools in an option, with the AI SDK's as ours. */
export function listTools<Own = AnyTool>(given: Tools<Own> = []): (Own | Tool)[] {
  const items: readonly (Own | AiSdkToolSet)[] = isList(given) ? given : [given];
  return items.flatMap((item): (Own | Tool)[] => {
    if (isToolSet(item)) return Object.entries(item).map(([name, each]) => fromAiSdk(name, each));
    if (!isAiSdkTool(item)) return [item];
    if ('name' in item && typeof item.name === 'string') return [fromAiSdk(item.name, item)];

    const message = 'An AI SDK tool has no name of its own. Give it in a set: tools: { weather }.';
    throw new CodewrightError('invalid-tool', message);
  });
}

function isList<Own>(given: Tools<Own>): given is readonly (Own | AiSdkToolSet)[] {
  return Array.isArray(given);
}

/** A tool has a name or a function. A promise or a `Map` would pass for an empty set. */
function isToolSet(given: unknown): given is AiSdkToolSet {
  if (!isRecord(given) || 'then' in given || Symbol.iterator in given) return false;
  const isTool = typeof given.name === 'string' || typeof given.execute === 'function';
  return !isTool && !isAiSdkTool(given) && Object.values(given).every(isRecord);
}
