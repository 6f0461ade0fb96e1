import { once } from 'node:events';
import { registryFolder } from '../config/files.js';
import { serve as listen, type Server } from '../server/serve.js';
import { openRegistry } from '../toolsmith/registry/registry.js';
import type { Workflow } from '../workflow/workflow.js';
import { Exit, interruptible } from './exit.js';
import { type AgentFlags, flagsOf, optionsOf } from './flags.js';
import { printJson } from './terminal/print-result.js';
import { type TerminalAgent, withTerminalAgent } from './terminal-agent.js';
import { loadWorkflow } from './workflow/workflow.js';

interface ServeFlags extends Omit<AgentFlags, 'workflow' | 'out'> {
  token?: string;
  workflow?: string[];
}

/** `codewright serve` */
export async function serve(given: ServeFlags): Promise<void> {
  // These flags are kept with each run, and the server's own, such as its token, must not be.
  const { workflow: files = [], ...flags } = given;
  for (const flag of flagsOf('serve')) Reflect.deleteProperty(flags, flag.attributeName());

  const workflows: Workflow[] = [];
  for (const path of files) workflows.push(await loadWorkflow(path, flags));

  async function work({ agent, config }: TerminalAgent): Promise<number> {
    const folder = flags.registry === false ? undefined : registryFolder(config, flags.registry);
    const server = await listen({
      ...optionsOf('serve', given),
      agent,
      workflows,
      registry: folder === undefined ? undefined : await openRegistry(folder),
      token: given.token ?? (process.env.CODEWRIGHT_TOKEN || undefined),
    });
    await interruptible((signal) => {
      announce(server, Boolean(flags.json));
      return once(signal, 'abort');
    });
    process.stderr.write('Letting runs end. Unfinished ones can be resumed. Ctrl-C stops now.\n');
    await server.close();
    return Exit.done;
  }
  await withTerminalAgent(flags, work, { asks: false });
}

function announce({ url, token }: Server, asJson: boolean): void {
  // A browser sends no fragment, so the token reaches no log.
  const links = `Console: ${url}/#token=${encodeURIComponent(token)}
API:     ${url}/v1, with "Authorization: Bearer ${token}"`;
  if (asJson) printJson({ url, token });
  else process.stdout.write(`${links}\n`);
}
