/** A set of tools as one file, to give to someone else. */
import * as z from 'zod';
import { CodewrightError, messageOf } from '../../core/errors.js';
import { parseOptions } from '../../core/options.js';
import { jsonEscape } from '../../core/text.js';
import { decodeValue, encodeValue } from '../../core/values.js';
import { testCases } from '../tester/test-case.js';
import { toolMetadata } from './catalogue.js';
import type { RegistryFolder } from './folder.js';
import { problemWithName } from './version.js';

/** The most that such a file may be. */
export const MAX_BUNDLE_BYTES = 64 * 2 ** 20;

const MAX_TOOLS = 1000;
const FORMAT = 1;
const UNSEEN = /[\x7f-\x9f\u2028\u2029\p{Cf}]/gu;

const sharedTool = toolMetadata.extend({
  name: z.string().refine((name) => !problemWithName(name), 'expected the name of a tool'),
  /** Those before it in the file that it calls. */
  needs: z.array(z.string()).default([]),
  code: z.string(),
  tests: testCases,
});

const heading = z.object({ codewrightTools: z.int() });
const bundle = z.object({ tools: z.array(sharedTool).max(MAX_TOOLS) });

/** One of a file's tools. Nothing in it is trusted. */
export type SharedTool = z.output<typeof sharedTool>;

/** The active versions of these tools, each after those that it calls. Where they came from is left out. */
export function writeBundle(folder: RegistryFolder, names: readonly string[]): string {
  const inOrder = names.flatMap((name) => [...(folder.load(name).needs ?? []), { name }]);
  const tools = [...new Set(inOrder.map(({ name }) => name))].map((name): SharedTool => {
    const { source, tests, needs = {}, description, hasOwnDescription } = folder.read(name);
    const now = folder.find(name);
    return {
      name,
      ...((hasOwnDescription || now?.description !== description) && {
        description: now?.description,
      }),
      tags: now?.tags,
      needs: Object.keys(needs),
      code: source,
      tests: testCases.parse(tests),
    };
  });

  // Characters that cannot be seen are escaped, so that whoever reads the file sees them.
  const json = JSON.stringify(encodeValue({ codewrightTools: FORMAT, tools }), null, 2);
  const text = `${json.replace(UNSEEN, (each) => each.split('').map(jsonEscape).join(''))}\n`;
  if (tools.length <= MAX_TOOLS && Buffer.byteLength(text) <= MAX_BUNDLE_BYTES) return text;
  throw tooLarge();
}

/** Throws what is wrong with the text, which it calls `name`. */
export function readBundle(text: string, name: string): SharedTool[] {
  if (text.length > MAX_BUNDLE_BYTES) throw tooLarge();
  const refusal = (problem: string) =>
    new CodewrightError(
      'invalid-file',
      `${name} is not what \`codewright tools export\` writes: ${problem}.`,
    );

  let data: unknown;
  try {
    data = decodeValue(JSON.parse(text.replace(/^\ufeff/, '')));
  } catch (error) {
    throw refusal(messageOf(error));
  }
  const format = heading.safeParse(data).data?.codewrightTools;
  if (format === undefined) throw refusal('it has no `codewrightTools`');
  if (format > FORMAT) {
    const message = `${name} has format ${format}, and this Codewright knows up to ${FORMAT}. Upgrade Codewright.`;
    throw new CodewrightError('invalid-file', message);
  }
  return parseOptions(bundle, data, name, 'invalid-file').tools;
}

/** The error for a file that is over a limit. */
export function tooLarge(): CodewrightError {
  const message = `A file of tools may have ${MAX_TOOLS} tools and ${MAX_BUNDLE_BYTES / 2 ** 20} MB. Export fewer at a time.`;
  return new CodewrightError('limit-exceeded', message);
}
