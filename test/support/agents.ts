import { afterAll, onTestFinished } from 'vitest';
import { Agent, type AgentOptions, createSandbox, type SandboxOptions } from '../../src/index.js';
import { type ScriptedReply, scriptedModel } from '../../src/testing.js';

export const python = (code: string) => `\`\`\`python\n${code}\n\`\`\``;

/** Gives a maker of scripted agents, which share one sandbox for the test file. */
export async function scriptedAgents(sandboxOptions: SandboxOptions = {}) {
  const sandbox = await createSandbox(sandboxOptions);
  afterAll(() => sandbox.close());

  return (replies: ScriptedReply[], options?: AgentOptions) => {
    const model = scriptedModel(replies);
    const agent = new Agent({ model, sandbox, onProgress() {}, ...options });
    onTestFinished(() => agent.close());
    /** The last message of call `index`. */
    const told = (index: number) => model.requests[index]?.at(-1)?.content ?? '';
    return { agent, model, told };
  };
}
