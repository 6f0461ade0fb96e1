import { createRequire } from 'node:module';
import { join } from 'node:path';

const MODULES = ['ai', 'ai/test', '@ai-sdk/anthropic', '@ai-sdk/openai-compatible'];

/** Takes the AI SDK from the folder that `CODEWRIGHT_TEST_AI_SDK` names, if it is set. */
export function aiSdkAliases(): { find: RegExp; replacement: string }[] {
  const folder = process.env.CODEWRIGHT_TEST_AI_SDK;
  if (!folder) return [];
  const { resolve } = createRequire(join(folder, 'package.json'));
  return MODULES.map((name) => ({ find: new RegExp(`^${name}$`), replacement: resolve(name) }));
}
