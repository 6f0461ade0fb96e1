import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { z } from 'zod';
import { messageOf } from '../../../core/errors.js';
import type { Metadata } from './gguf-header.js';
import {
  architectureMetadata,
  configSchema,
  type ExpectedTensor,
  expectedTensors,
} from './llama-architecture.js';
import { tokenizerConfigSchema, tokenizerMetadata, tokenizerSchema } from './smollm-tokenizer.js';

/** llama.cpp's numbers for a file of mostly Q8_0 tensors, and for the layout of their blocks. */
const FILE_TYPE = 7;
const QUANTIZATION_VERSION = 2;

/** Reads a checkpoint's JSON files, and throws if it can't be converted. No weights are needed. */
export async function describeModel(
  folder: string,
): Promise<{ metadata: Metadata; tensors: ExpectedTensor[] }> {
  const config = await readSettings(folder, 'config.json', configSchema);
  const tokenizer = await readSettings(folder, 'tokenizer.json', tokenizerSchema);
  const chat = await readSettings(folder, 'tokenizer_config.json', tokenizerConfigSchema);

  return {
    metadata: {
      ...architectureMetadata(config),
      'general.file_type': { type: 'uint32', value: FILE_TYPE },
      'general.quantization_version': { type: 'uint32', value: QUANTIZATION_VERSION },
      ...tokenizerMetadata(tokenizer, chat, config.vocab_size),
    },
    tensors: expectedTensors(config),
  };
}

async function readSettings<Settings>(
  folder: string,
  name: string,
  schema: z.ZodType<Settings>,
): Promise<Settings> {
  const json = await readFile(join(folder, name), 'utf8')
    .then((text): unknown => JSON.parse(text))
    .catch((cause: unknown) => {
      throw new Error(`Can't read ${name} (${messageOf(cause)}).`, { cause });
    });

  const { success, data, error } = schema.safeParse(json);
  if (success) return data;

  const [issue] = error.issues;
  throw new Error(
    'Only Llama models with a SmolLM tokenizer can be converted from safetensors, and this one ' +
      `differs in ${name} (${issue?.path.join('.')}: ${issue?.message}). Use a GGUF build of it.`,
    { cause: error },
  );
}
