import { once } from 'node:events';
import { registryFolder } from '../../config/registry-folder.js';
import { serve as listen, type Server } from '../../server/serve.js';
import { openRegistry } from '../../toolsmith/registry/registry.js';
import type { Workflow } from '../../workflow/workflow.js';
import { type TerminalAgent, withTerminalAgent } from '../agent/terminal-agent.js';
import { Exit, interruptible } from '../exit.js';
import { printJson } from '../terminal/print-result.js';
import { loadWorkflow } from '../workflow/load-workflow.js';
import type { ServeFlags } from './serve-command.js';

/** `codewright serve` */
export async function serve(given: ServeFlags): Promise<void> {
  // The rest are kept with each run, and the token must not be.
  const { port, host, token, allowHost, allowOrigin, workflow: files = [], ...rest } = given;
  const { concurrency, queue, upload, drain, ...flags } = rest;

  const workflows: Workflow[] = [];
  for (const path of files) workflows.push(await loadWorkflow(path, flags));

  async function work({ agent, config }: TerminalAgent): Promise<number> {
    const folder = flags.registry === false ? undefined : registryFolder(config, flags.registry);
    const server = await listen({
      agent,
      workflows,
      registry: folder === undefined ? undefined : await openRegistry(folder),
      port,
      host,
      token: token ?? (process.env.CODEWRIGHT_TOKEN || undefined),
      allowedHosts: allowHost,
      allowedOrigins: allowOrigin,
      limits: { concurrentRuns: concurrency, queuedRuns: queue, uploadMb: upload },
      drainMs: drain && drain * 1000,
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
