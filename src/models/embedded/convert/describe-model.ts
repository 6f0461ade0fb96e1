/** What a Llama checkpoint's JSON files mean in GGUF: its metadata, and the tensors to expect. */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { messageOf } from '../../../core/errors.js';
import { type Metadata, typed } from './gguf.js';

/** llama.cpp's numbers for a file of mostly Q8_0 tensors, and for the layout of their blocks. */
const FILE_TYPE = 7;
const QUANTIZATION_VERSION = 2;

const size = z.int().positive();

/** The `config.json` of a plain Llama model. Whatever would change the arithmetic is refused. */
const configSchema = z.object({
  architectures: z.tuple([z.literal('LlamaForCausalLM')]),
  hidden_act: z.literal('silu').optional(),
  attention_bias: z.literal(false).optional(),
  mlp_bias: z.literal(false).optional(),
  rope_scaling: z.null('must not be set').optional(),
  rope_parameters: z.object({ rope_type: z.literal('default'), rope_theta: z.number() }).nullish(),
  rope_theta: z.number().default(10_000),
  rms_norm_eps: z.number(),
  tie_word_embeddings: z.boolean().default(false),
  vocab_size: size,
  hidden_size: size,
  intermediate_size: size,
  max_position_embeddings: size,
  num_hidden_layers: size.max(512),
  num_attention_heads: size,
  num_key_value_heads: size.nullish(),
  head_dim: size.nullish(),
});

type Config = z.infer<typeof configSchema>;

/** A tensor that the model must have. */
export interface ExpectedTensor {
  /** Its name in safetensors. */
  source: string;
  /** Its name in GGUF. */
  name: string;
  shape: number[];
  /** The rows in each head, if rotary position embedding is applied to this tensor's output. */
  rotaryRows?: number;
}

const TOKEN_TYPES = { normal: 1, control: 3, userDefined: 4, unused: 5 };

const tokenId = z.int().nonnegative();

/**
 * A `tokenizer.json` that splits text exactly as SmolLM's does. GGUF can't describe the splitting,
 * only name a scheme built into llama.cpp, and a wrong one would garble prompts without any error.
 */
const tokenizerSchema = z.object({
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
const tokenizerConfigSchema = z.object({
  chat_template: z.string('must be set, as it is in a chat model'),
  bos_token: namedToken.nullish(),
  eos_token: namedToken,
});

/** Reads a checkpoint's JSON files, and throws if it can't be converted. No weights are needed. */
export async function describeModel(folder: string) {
  const config = await readSettings(folder, 'config.json', configSchema);
  const tokenizer = await readSettings(folder, 'tokenizer.json', tokenizerSchema);
  const chat = await readSettings(folder, 'tokenizer_config.json', tokenizerConfigSchema);

  const vocabulary = tokenizerMetadata(tokenizer, chat, config.vocab_size);
  return {
    metadata: { ...modelMetadata(config), ...vocabulary },
    tensors: expectedTensors(config),
  };
}

async function readSettings<Settings>(folder: string, name: string, schema: z.ZodType<Settings>) {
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

/** The model's hyperparameters, under llama.cpp's names. */
function modelMetadata(config: Config): Metadata {
  const { headSize, keyValueHeads } = attentionOf(config);
  const ropeTheta = config.rope_parameters?.rope_theta ?? config.rope_theta;

  return {
    'general.architecture': typed.string('llama'),
    'llama.vocab_size': typed.uint32(config.vocab_size),
    'llama.context_length': typed.uint32(config.max_position_embeddings),
    'llama.embedding_length': typed.uint32(config.hidden_size),
    'llama.feed_forward_length': typed.uint32(config.intermediate_size),
    'llama.block_count': typed.uint32(config.num_hidden_layers),
    'llama.attention.head_count': typed.uint32(config.num_attention_heads),
    'llama.attention.head_count_kv': typed.uint32(keyValueHeads),
    'llama.attention.key_length': typed.uint32(headSize),
    'llama.attention.value_length': typed.uint32(headSize),
    'llama.attention.layer_norm_rms_epsilon': typed.float32(config.rms_norm_eps),
    'llama.rope.dimension_count': typed.uint32(headSize),
    'llama.rope.freq_base': typed.float32(ropeTheta),
    'general.file_type': typed.uint32(FILE_TYPE),
    'general.quantization_version': typed.uint32(QUANTIZATION_VERSION),
  };
}

/** Every tensor of the model. */
function expectedTensors(config: Config): ExpectedTensor[] {
  const { vocab_size: vocabulary, hidden_size: hidden, intermediate_size: inner } = config;
  const { headSize, keyValueHeads } = attentionOf(config);
  const queries = config.num_attention_heads * headSize;
  const keys = keyValueHeads * headSize;

  const layer: ExpectedTensor[] = [
    { source: 'input_layernorm', name: 'attn_norm', shape: [hidden] },
    { source: 'self_attn.q_proj', name: 'attn_q', shape: [queries, hidden], rotaryRows: headSize },
    { source: 'self_attn.k_proj', name: 'attn_k', shape: [keys, hidden], rotaryRows: headSize },
    { source: 'self_attn.v_proj', name: 'attn_v', shape: [keys, hidden] },
    { source: 'self_attn.o_proj', name: 'attn_output', shape: [hidden, queries] },
    { source: 'post_attention_layernorm', name: 'ffn_norm', shape: [hidden] },
    { source: 'mlp.gate_proj', name: 'ffn_gate', shape: [inner, hidden] },
    { source: 'mlp.up_proj', name: 'ffn_up', shape: [inner, hidden] },
    { source: 'mlp.down_proj', name: 'ffn_down', shape: [hidden, inner] },
  ];

  const tensors: ExpectedTensor[] = [
    { source: 'model.embed_tokens', name: 'token_embd', shape: [vocabulary, hidden] },
    { source: 'model.norm', name: 'output_norm', shape: [hidden] },
  ];
  if (!config.tie_word_embeddings) {
    tensors.push({ source: 'lm_head', name: 'output', shape: [vocabulary, hidden] });
  }
  for (let index = 0; index < config.num_hidden_layers; index++) {
    for (const tensor of layer) {
      const source = `model.layers.${index}.${tensor.source}`;
      tensors.push({ ...tensor, source, name: `blk.${index}.${tensor.name}` });
    }
  }
  return tensors.map(({ source, name, ...rest }) => ({
    ...rest,
    source: `${source}.weight`,
    name: `${name}.weight`,
  }));
}

function attentionOf(config: Config): { headSize: number; keyValueHeads: number } {
  return {
    headSize: config.head_dim ?? config.hidden_size / config.num_attention_heads,
    keyValueHeads: config.num_key_value_heads ?? config.num_attention_heads,
  };
}

/** The tokenizer, under llama.cpp's names. It is padded to one token for each embedding. */
function tokenizerMetadata(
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
    'tokenizer.ggml.model': typed.string('gpt2'),
    'tokenizer.ggml.pre': typed.string('smollm'),
    'tokenizer.ggml.tokens': typed.strings(tokens),
    'tokenizer.ggml.token_type': typed.int32s(types),
    'tokenizer.ggml.merges': typed.strings(model.merges),
    'tokenizer.ggml.bos_token_id': typed.uint32(idOf(first ?? last)),
    'tokenizer.ggml.eos_token_id': typed.uint32(idOf(last)),
    'tokenizer.ggml.add_bos_token': typed.bool(false),
    'tokenizer.chat_template': typed.string(config.chat_template),
  };
}
