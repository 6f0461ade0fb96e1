/** What a kernel may use, and what its cells may do. */
import { availableParallelism } from 'node:os';
import * as z from 'zod';
import { LANGUAGES, normaliseLanguage } from '../core/language.js';
import { milliseconds, optionsObject } from '../core/options.js';

/** `diskMb` where none is given, unless the backend has less room. */
export const DEFAULT_DISK_MB = 256;

/** Checks a sandbox's `limits`, and fills in every default but that of `diskMb`. */
export const limitsSchema = optionsObject({
  /** A cell's own time, not counting waits for tools. */
  timeoutMs: milliseconds.default(60_000),
  /** The memory of a kernel's processes together. */
  memoryMb: z.int().min(64).default(512),
  /** The working folder and `/tmp` together. Default: 256, or in a new container half the memory. */
  diskMb: z.int().min(1).optional(),
  /** The cores' worth of CPU that its processes share. Default: half the machine's, at least 1. */
  cpus: z
    .number()
    .min(0.01)
    .default(() => Math.max(1, Math.floor(availableParallelism() / 2))),
  /** A kernel's processes and threads together. */
  processes: z.int().min(1).default(128),
  /** One tool call, not counting the wait for approval. */
  toolTimeoutMs: milliseconds.default(120_000),
  /** Tool calls in one cell. */
  toolCalls: z.int().min(1).default(10_000),
});

/** What each kernel may use. */
export type Limits = z.output<typeof limitsSchema> & { diskMb: number };

const languageNames = z
  .array(
    z
      .string()
      .refine(normaliseLanguage, `expected one of ${LANGUAGES.join(', ')}`)
      .meta({ enum: [...LANGUAGES] }),
  )
  .readonly();

const deniedLanguages = optionsObject({
  /** The languages that cells may not be written in. */
  deny: languageNames,
});

const moduleName = z
  .string()
  .transform((name) => name.replace(/\.\*$/, ''))
  .pipe(z.string().regex(/^[\p{XID_Continue}.]+$/u, 'expected a module name, such as "os.path"'));

/** Checks a sandbox's `policy`. Languages to deny become a list of those to allow. */
export const policySchema = optionsObject({
  /** The languages that cells may be written in, or `{ deny }` with those that they may not. */
  languages: z
    .union([languageNames, deniedLanguages], 'expected a list of languages, or { deny } with one')
    .transform((given) => ('deny' in given ? languagesBut(given.deny) : given))
    .optional(),
  /** The modules that a cell's own code may import. `math` admits `math.*` too. */
  imports: z.array(moduleName).readonly().optional(),
  /** `restricted` takes `eval`, `exec`, `compile`, `open`, `input` and the like from cells. */
  builtins: z.enum(['all', 'restricted']).optional(),
});

/** Guard rails that keep a model on course. They are no security boundary: the sandbox is. */
export type Policy = z.output<typeof policySchema>;

function languagesBut(denied: readonly string[]): readonly string[] {
  return LANGUAGES.filter((language) => !denied.map(normaliseLanguage).includes(language));
}

/** Whether cells may be written in this language, given by its usual name. */
export function isAllowed(language: string, { languages }: Policy): boolean {
  return languages?.some((name) => normaliseLanguage(name) === language) ?? true;
}
