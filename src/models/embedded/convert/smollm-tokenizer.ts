import * as z from 'zod';
import type { Metadata } from './gguf-header.js';

const TOKEN_TYPES = { normal: 1, control: 3, userDefined: 4, unused: 5 };

const tokenId = z.int().nonnegative();

/**
 * A `tokenizer.json` that splits text exactly as SmolLM's does. GGUF can't describe the splitting,
 * only name a scheme built into llama.cpp, and a wrong one would garble prompts without any error.
 */
export const tokenizerSchema = z.object({
  normalizer: z.null('must not be set'),
  pre_tokenizer: z.object({
    type: z.literal('Sequence'),
    pretokenizers: z.tuple([
      z.object({ type: z.literal('Digits'), individual_digits: z.literal(true) }),
      z.object({
        type: z.literal('ByteLevel'),
        add_prefix_space: z.literal(false),
        use_regex: z.literal(true),
      }),
    ]),
  }),
  post_processor: z.object({ type: z.literal('ByteLevel') }).nullish(),
  added_tokens: z.array(z.object({ id: tokenId, content: z.string(), special: z.boolean() })),
  model: z.object({
    type: z.literal('BPE'),
    ignore_merges: z.literal(false).optional(),
    vocab: z.record(z.string(), tokenId),
    merges: z.array(
      z.union([z.string(), z.tuple([z.string(), z.string()]).transform((pair) => pair.join(' '))]),
    ),
  }),
});

const namedToken = z.union([
  z.string(),
  z.object({ content: z.string() }).transform(({ content }) => content),
]);

/** The `tokenizer_config.json` of a chat model. */
export const tokenizerConfigSchema = z.object({
  chat_template: z.string('must be set, as it is in a chat model'),
  bos_token: namedToken.nullish(),
  eos_token: namedToken,
});

/** The tokenizer, under llama.cpp's names. It is padded to one token for each embedding. */
export function tokenizerMetadata(
  { model, added_tokens: added }: z.infer<typeof tokenizerSchema>,
  config: z.infer<typeof tokenizerConfigSchema>,
  vocabularySize: number,
): Metadata {
  const tokens = Array.from({ length: vocabularySize }, (_, id) => `[unused ${id}]`);
  const types = tokens.map(() => TOKEN_TYPES.unused);

  function define(id: number, text: string, type: number): void {
    if (id >= vocabularySize) throw new Error(`The model has no embedding for token ${id}.`);
    tokens[id] = text;
    types[id] = type;
  }

  function idOf(text: string): number {
    if (!tokens.includes(text)) throw new Error(`The tokenizer has no token ${text}.`);
    return tokens.indexOf(text);
  }

  for (const [text, id] of Object.entries(model.vocab)) define(id, text, TOKEN_TYPES.normal);
  for (const { id, content, special } of added) {
    define(id, content, special ? TOKEN_TYPES.control : TOKEN_TYPES.userDefined);
  }

  const { bos_token: first, eos_token: last } = config;
  return {
    'tokenizer.ggml.model': { type: 'string', value: 'gpt2' },
    'tokenizer.ggml.pre': { type: 'string', value: 'smollm' },
    'tokenizer.ggml.tokens': { type: 'string[]', value: tokens },
    'tokenizer.ggml.token_type': { type: 'int32[]', value: types },
    'tokenizer.ggml.merges': { type: 'string[]', value: model.merges },
    'tokenizer.ggml.bos_token_id': { type: 'uint32', value: idOf(first ?? last) },
    'tokenizer.ggml.eos_token_id': { type: 'uint32', value: idOf(last) },
    'tokenizer.ggml.add_bos_token': { type: 'bool', value: false },
    'tokenizer.chat_template': { type: 'string', value: config.chat_template },
  };
}
