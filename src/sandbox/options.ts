import { z } from 'zod';
import { milliseconds, optionsObject, parseOptions } from '../core/options.js';

/** What each kernel may use. */
export interface Limits {
  /** A cell's own time, not counting waits for tools. Default: 60,000. */
  timeoutMs: number;
  /** Python's memory, the interpreter's own included. Default: 512. */
  memoryMb: number;
  /** The working folder and `/tmp` together. Default: 256. */
  diskMb: number;
  /** One tool call, not counting the wait for approval. Default: 120,000. */
  toolTimeoutMs: number;
  /** Tool calls in one cell. Default: 10,000. */
  toolCalls: number;
}

/** Guard rails that keep a model on course. They are no security boundary: the sandbox is. */
export interface Policy {
  /** The languages that cells may be written in. */
  languages?: readonly string[];
  /** The modules that a cell's own code may import. `math` admits `math.*` too. */
  imports?: readonly string[];
  /** `restricted` takes `eval`, `exec`, `compile`, `open`, `input` and the like from cells. */
  builtins?: 'all' | 'restricted';
}

/** The options of `createSandbox`. */
export interface SandboxOptions {
  /** Default: `auto`, the best confining backend that works on this machine. */
  backend?: 'auto' | 'wasm';
  /** Python packages to make importable. */
  packages?: readonly string[];
  limits?: Partial<Limits>;
  /** Default: no restriction. */
  policy?: Policy;
}

/** {@link SandboxOptions} with the defaults filled in. */
export interface SandboxSettings extends Required<SandboxOptions> {
  limits: Limits;
}

const moduleName = z
  .string()
  .transform((name) => name.replace(/\.\*$/, ''))
  .pipe(z.string().regex(/^[\p{XID_Continue}.]+$/u, 'expected a module name, such as "os.path"'));

const sandboxOptions = optionsObject({
  backend: z.enum(['auto', 'wasm']).default('auto'),
  packages: z.array(z.string()).default([]),
  limits: optionsObject({
    timeoutMs: milliseconds.default(60_000),
    memoryMb: z.int().min(64).default(512),
    diskMb: z.int().min(1).default(256),
    toolTimeoutMs: milliseconds.default(120_000),
    toolCalls: z.int().min(1).default(10_000),
  }).prefault({}),
  policy: optionsObject({
    languages: z.array(z.string()).optional(),
    imports: z.array(moduleName).optional(),
    builtins: z.enum(['all', 'restricted']).optional(),
  }).default({}),
});

/** Checks a user's options. */
export function settingsOf(options: SandboxOptions): SandboxSettings {
  return parseOptions(sandboxOptions, options, 'sandbox');
}
