import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Float16Array } from '@petamoriken/float16';
import { onTestFinished, vi } from 'vitest';
import type { Progress } from '../../src/core/progress.js';

/** A repository's or a folder's files, by path. */
export type Files = Record<string, Buffer>;

/** Answers one request for a file in place of the hub. */
export type Fault = (response: ServerResponse, content: Buffer) => void;

/** Serves repositories on loopback as Hugging Face does, until the test ends. */
export async function startHub(repos: Record<string, Files>) {
  const requests: IncomingMessage[] = [];
  const faults: Fault[] = [];

  const server = createServer((request, response) => {
    requests.push(request);
    const [, listed = ''] = /^\/api\/models\/(.+)\/tree\/main/.exec(request.url ?? '') ?? [];
    const [, repo = '', path = ''] = /^\/(.+)\/resolve\/main\/(.+)/.exec(request.url ?? '') ?? [];
    const files = repos[listed];
    const content = repos[repo]?.[path];

    if (files) return response.end(JSON.stringify(Object.entries(files).map(listingEntry)));
    if (!content) return response.writeHead(403).end();

    const fault = faults.shift();
    if (fault) return fault(response, content);

    const start = Number(/^bytes=(\d+)-$/.exec(request.headers.range ?? '')?.[1] ?? 0);
    const range = `bytes ${start}-${content.length - 1}/${content.length}`;
    if (start > 0) response.writeHead(206, { 'content-range': range });
    return response.end(content.subarray(start));
  });

  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });

  const address = server.address();
  if (typeof address !== 'object' || !address) throw new Error('The hub has no port.');
  return { url: `http://127.0.0.1:${address.port}`, requests, faults };
}

/** Starts a hub and points the environment at it, with no token and an empty cache. */
export async function useHub(repos: Record<string, Files>) {
  const hub = await startHub(repos);
  const cache = await folderWith({});

  vi.stubEnv('HF_ENDPOINT', hub.url);
  vi.stubEnv('HF_TOKEN', undefined);
  vi.stubEnv('CODEWRIGHT_CACHE', cache);
  onTestFinished(() => void vi.unstubAllEnvs());
  return { ...hub, cache };
}

/** A folder that lasts until the test ends. */
export async function folderWith(files: Files): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'codewright-model-'));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) await writeFile(join(folder, name), content);
  return folder;
}

/** A job that keeps what it is told, and that can abort itself on hearing something. */
export function recordingJob(abortWhen: (progress: Progress) => boolean = () => false) {
  const controller = new AbortController();
  const progress: Progress[] = [];

  return {
    progress,
    signal: controller.signal,
    notices: () => progress.filter(({ type }) => type === 'notice').map(({ message }) => message),
    onProgress(news: Progress) {
      progress.push(news);
      if (abortWhen(news)) controller.abort(new Error('stopped'));
    },
  };
}

/** The hexadecimal SHA-256 digest. */
export function sha256Of(content: Buffer): string {
  return createHash('sha256').update(content).digest('hex');
}

function listingEntry([path, content]: [string, Buffer]) {
  const lfs = path.endsWith('.json') ? undefined : { oid: sha256Of(content) };
  return { type: 'file', path, size: content.length, lfs };
}

/** The tensors of {@link tinyCheckpoint}: four query heads and two key heads, of 16 rows each. */
export const TINY_SHAPES: Record<string, number[]> = {
  'model.embed_tokens.weight': [128, 64],
  'model.norm.weight': [64],
  'model.layers.0.input_layernorm.weight': [64],
  'model.layers.0.self_attn.q_proj.weight': [64, 64],
  'model.layers.0.self_attn.k_proj.weight': [32, 64],
  'model.layers.0.self_attn.v_proj.weight': [32, 64],
  'model.layers.0.self_attn.o_proj.weight': [64, 64],
  'model.layers.0.post_attention_layernorm.weight': [64],
  'model.layers.0.mlp.gate_proj.weight': [50, 64],
  'model.layers.0.mlp.up_proj.weight': [50, 64],
  'model.layers.0.mlp.down_proj.weight': [64, 50],
};

/** The weight at an index of any tiny tensor. A bfloat16 holds each one exactly. */
export function tinyWeight(index: number): number {
  return (((index * 37) % 251) - 125) / 128;
}

/** A safetensors file of {@link tinyWeight}s. */
export function tinySafetensors(shapes = TINY_SHAPES, dtype = 'BF16'): Buffer {
  const header: Record<string, unknown> = { __metadata__: { format: 'pt' } };
  const data: Buffer[] = [];
  let offset = 0;

  for (const [name, shape] of Object.entries(shapes)) {
    const length = shape.reduce((product, size) => product * size);
    const floats = Float32Array.from({ length }, (_, index) => tinyWeight(index));
    const upperHalves = new Uint16Array(floats.buffer).filter((_, index) => index % 2 === 1);
    const halves = dtype === 'F16' ? Float16Array.from(floats) : upperHalves;
    const bytes = Buffer.from(dtype === 'F32' ? floats.buffer : halves.buffer);

    header[name] = { dtype, shape, data_offsets: [offset, offset + bytes.length] };
    offset += bytes.length;
    data.push(bytes);
  }

  const headerLength = BigUint64Array.of(BigInt(json(header).length));
  return Buffer.concat([Buffer.from(headerLength.buffer), json(header), ...data]);
}

/** A Llama chat model of a few kilobytes. It writes nonsense, a character to a token. */
export function tinyCheckpoint(changes: { config?: object; tokenizer?: object } = {}): Files {
  const special = ['<|im_start|>', '<|im_end|>'];
  const printable = Array.from({ length: 94 }, (_, index) => String.fromCharCode(33 + index));
  const tokens = [...special, ...printable, 'Ġ', 'Ċ', 'ĠĠ'];

  return {
    'model.safetensors': tinySafetensors(),
    'config.json': json({
      architectures: ['LlamaForCausalLM'],
      vocab_size: 128,
      hidden_size: 64,
      intermediate_size: 50,
      num_hidden_layers: 1,
      num_attention_heads: 4,
      num_key_value_heads: 2,
      max_position_embeddings: 2048,
      rms_norm_eps: 1e-5,
      rope_theta: 50_000,
      tie_word_embeddings: true,
      ...changes.config,
    }),
    'tokenizer.json': json({
      normalizer: null,
      pre_tokenizer: {
        type: 'Sequence',
        pretokenizers: [
          { type: 'Digits', individual_digits: true },
          { type: 'ByteLevel', add_prefix_space: false, use_regex: true },
        ],
      },
      added_tokens: special.map((content, id) => ({ id, content, special: true })),
      model: {
        type: 'BPE',
        vocab: Object.fromEntries(tokens.map((token, id) => [token, id])),
        merges: [['Ġ', 'Ġ']],
      },
      ...changes.tokenizer,
    }),
    'tokenizer_config.json': json({
      bos_token: '<|im_start|>',
      eos_token: { content: '<|im_end|>' },
      chat_template:
        '{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}' +
        '{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}',
    }),
  };
}

function json(value: unknown): Buffer {
  return Buffer.from(JSON.stringify(value));
}
