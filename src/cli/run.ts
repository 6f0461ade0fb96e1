import { interruptible } from './exit.js';
import type { AgentFlags } from './flags.js';
import { readSourceText } from './source-text.js';
import { follow, withTerminalAgent } from './terminal-agent.js';

/** `codewright run` */
export async function run(given: string, flags: AgentFlags): Promise<number> {
  const task = given === '-' ? await readSourceText('-') : given;
  const { file: files, conversation } = flags;
  return withTerminalAgent(flags, (terminal) =>
    interruptible((signal) =>
      follow(terminal, terminal.agent.stream(task, { files, conversation, signal })),
    ),
  );
}
