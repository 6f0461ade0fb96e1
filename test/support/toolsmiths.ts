import { afterAll, onTestFinished } from 'vitest';
import {
  createSandbox,
  openRegistry,
  type SandboxOptions,
  Toolsmith,
  type ToolsmithOptions,
} from '../../src/index.js';
import { python } from './agents.js';
import { scratchFolder } from './scratch.js';

/** A tool named `scale`, with this body. */
export const scale = (body: string, name = 'scale') =>
  `def ${name}(a: int) -> int:\n    """Scales a whole number."""\n    ${body}\n`;

export const DOUBLES = [{ input: { a: 2 }, expected: 4 }];

/** What a model would reply with a tool. */
export const toolReply = (code: string, cases: unknown = DOUBLES) =>
  `${python(code)}\n\`\`\`json\n${typeof cases === 'string' ? cases : JSON.stringify(cases)}\n\`\`\``;

/** Gives a maker of toolsmiths, each with a new registry, which share one sandbox for the test file. */
export async function toolsmiths(sandboxOptions: SandboxOptions = {}) {
  const sandbox = await createSandbox(sandboxOptions);
  afterAll(() => sandbox.close());

  async function workshop(options: Partial<ToolsmithOptions> = {}, folder = scratchFolder()) {
    const registry = await openRegistry(folder);
    const smith = new Toolsmith({ sandbox, registry, ...options });
    onTestFinished(() => smith.close());
    return { smith, registry, folder };
  }
  return { sandbox, workshop };
}
