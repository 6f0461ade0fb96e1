import { interruptible } from './exit.js';
import { readSourceText } from './files.js';
import type { AgentFlags } from './flags.js';
import { follow, withTerminalAgent } from './terminal-agent.js';

/** `codewright run` */
export async function run(given: string, flags: AgentFlags): Promise<number> {
  const task = given === '-' ? await readSourceText('-') : given;
  const { file: files, conversation } = flags;
  if (flags.workflow) {
    return (await import('./workflow/code-tool.js')).runCodeTool(flags, {
      input: { task, conversation },
    });
  }
  return withTerminalAgent(flags, (terminal) =>
    interruptible((signal) =>
      follow(terminal, terminal.agent.stream(task, { files, conversation, signal })),
    ),
  );
}
