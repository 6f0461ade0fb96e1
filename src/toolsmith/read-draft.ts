/** How the reply of a model that writes a tool is read. */
import { splitReply } from '../code/split-reply.js';
import { messageOf } from '../core/errors.js';
import { parseOptions } from '../core/options.js';
import type { Reply } from '../models/model.js';
import { formatFor } from './brief.js';
import { type TestCase, testCases } from './tester/test-case.js';
import { readAsserts, readCases } from './validator/facts.js';
import type { Workshop } from './workshop.js';

/** What a model has written so far. */
export interface Written {
  code: string;
  tests: TestCase[];
  /** The function that its cases are of. */
  name?: string | undefined;
  helperTests?: TestCase[] | undefined;
  /** Why it cannot be tried. */
  problem?: string;
}

type Block = { tag: string; language: string | undefined; code: string };

const DEFINES = /^(async )?def (?!test_)/m;
const DEFINES_ANY = /^(async )?def /m;
const ASSERTS = /(^|[:;])\s*assert\b|\.assert[A-Z_]|\braises\(|\braise AssertionError\b/m;
const CASE_KEY = /["'](input|literals|expected|raises|calls|script)["']\s*:/;

/** The code and cases in a reply. What it leaves out is taken from the reply before. */
export async function readDraft(
  workshop: Workshop,
  reply: Reply,
  { name, before }: { name: string | undefined; before: Written },
): Promise<Written> {
  const earlier = { code: before.code, tests: before.tests };
  if (reply.finish !== 'complete') {
    return { ...earlier, problem: 'Your reply was cut off. Write less.' };
  }
  const blocks = splitReply(reply.text, 'python').filter((part) => part.type === 'block');

  const python = blocks.filter((block) => block.language === 'python' && !isData(block));
  const defining = (pattern: RegExp) => python.find(({ code }) => pattern.test(code))?.code;
  const main = defining(DEFINES) ?? defining(DEFINES_ANY) ?? before.code;
  if (!main) return { ...earlier, problem: `Your reply had no function. ${formatFor(workshop)}` };
  const others = python
    .map(({ code }) => code)
    .filter((each) => each !== main && ASSERTS.test(each));
  const code = [main, ...others].join('\n\n');

  const sandbox = await workshop.sandbox();
  const split = await readAsserts(sandbox, { code, name });
  const asserted = split?.cases ?? [];
  const draft = { ...earlier, code: split?.code ?? code, name: split?.name };
  try {
    const listed = await Promise.all(
      caseBlocks(blocks, asserted.length > 0).map(({ code }) =>
        readCases(sandbox, { text: code, signature: split?.signature }),
      ),
    );
    if (listed.length + asserted.length > 0) {
      draft.tests = parseOptions(testCases, [...listed.flat(), ...asserted], 'The cases');
    }
    const helperTests = parseOptions(testCases, split?.helperCases ?? [], 'The asserts');

    if (!split?.unread.length) return { ...draft, helperTests };
    const problem = `Nothing runs the asserts in ${split.unread.join(' and ')}. Write them as plain assert lines.`;
    return { ...draft, problem };
  } catch (error) {
    return { ...draft, problem: messageOf(error) };
  }
}

function isData({ tag, code }: Block): boolean {
  return /^json/.test(tag) || (/^[[{]/.test(code) && !ASSERTS.test(code));
}

/** Other data is sample output, unless it is JSON and there is nothing else that could be cases. */
function caseBlocks(blocks: Block[], hasAsserts: boolean): Block[] {
  const cases = blocks.filter((block) => isData(block) && CASE_KEY.test(block.code));
  if (cases.length > 0 || hasAsserts) return cases;
  return blocks.filter(({ tag }) => /^json/.test(tag)).slice(0, 1);
}
