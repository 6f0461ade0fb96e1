import * as z from 'zod';
import type { Metadata } from './gguf-header.js';

const size = z.int().positive();

/** The `config.json` of a plain Llama model. Whatever would change the arithmetic is refused. */
export const configSchema = z.object({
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

/** The model's hyperparameters, under llama.cpp's names. */
export function architectureMetadata(config: Config): Metadata {
  const { headSize, keyValueHeads } = attentionOf(config);
  const ropeTheta = config.rope_parameters?.rope_theta ?? config.rope_theta;

  return {
    'general.architecture': { type: 'string', value: 'llama' },
    'llama.vocab_size': { type: 'uint32', value: config.vocab_size },
    'llama.context_length': { type: 'uint32', value: config.max_position_embeddings },
    'llama.embedding_length': { type: 'uint32', value: config.hidden_size },
    'llama.feed_forward_length': { type: 'uint32', value: config.intermediate_size },
    'llama.block_count': { type: 'uint32', value: config.num_hidden_layers },
    'llama.attention.head_count': { type: 'uint32', value: config.num_attention_heads },
    'llama.attention.head_count_kv': { type: 'uint32', value: keyValueHeads },
    'llama.attention.key_length': { type: 'uint32', value: headSize },
    'llama.attention.value_length': { type: 'uint32', value: headSize },
    'llama.attention.layer_norm_rms_epsilon': { type: 'float32', value: config.rms_norm_eps },
    'llama.rope.dimension_count': { type: 'uint32', value: headSize },
    'llama.rope.freq_base': { type: 'float32', value: ropeTheta },
  };
}

/** Every tensor of the model. */
export function expectedTensors(config: Config): ExpectedTensor[] {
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
    for (const { source, name, ...rest } of layer) {
      tensors.push({
        source: `model.layers.${index}.${source}`,
        name: `blk.${index}.${name}`,
        ...rest,
      });
    }
  }

  return tensors.map(({ source, name, ...rest }) => ({
    source: `${source}.weight`,
    name: `${name}.weight`,
    ...rest,
  }));
}

/**
 * Reorders the rows of one query or key head. Transformers rotates row `i` together with row
 * `i + rows / 2`, while llama.cpp rotates neighbours.
 */
export function interleaveHalves(head: Float32Array, rows: number): Float32Array {
  const width = head.length / rows;
  const result = new Float32Array(head.length);

  for (let row = 0; row < rows; row++) {
    const from = Math.floor(row / 2) + (row % 2) * (rows / 2);
    result.set(head.subarray(from * width, (from + 1) * width), row * width);
  }
  return result;
}

function attentionOf(config: Config): { headSize: number; keyValueHeads: number } {
  return {
    headSize: config.head_dim ?? config.hidden_size / config.num_attention_heads,
    keyValueHeads: config.num_key_value_heads ?? config.num_attention_heads,
  };
}
