import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import type { Config } from '../config/config.js';
import { registryFolder } from '../config/files.js';
import { isStartedByConfig, McpPool, SandboxPool } from '../config/pools.js';
import { progressPrinter } from '../core/progress.js';
import { loadFiles } from '../kernel/files.js';
import { Interpreter } from '../mcp/serve/interpreter.js';
import { serveOnStdio } from '../mcp/serve/stdio.js';
import { openRegistry } from '../toolsmith/registry/registry.js';
import { interruptible } from './exit.js';
import { checkOutFolder, type SavedFile, saveFiles } from './files.js';
import type { AgentFlags } from './flags.js';
import { loadConfig, loadTools, sandboxUnder } from './settings.js';

/** The flags of `codewright mcp`. */
export interface McpFlags extends AgentFlags {
  maxOutput: number;
}

const onProgress = progressPrinter(process.stderr);
const notify = (message: string) => onProgress({ type: 'notice', message });

/** `codewright mcp` */
export async function mcp(flags: McpFlags): Promise<void> {
  const config = await loadConfig(flags);
  await checkOutFolder(flags.out);
  const servers = new McpPool(config, onProgress);
  const sandboxes = new SandboxPool();
  const getSandbox = sandboxes.reserve({ ...sandboxUnder(config, flags), onProgress });

  async function open(): Promise<Interpreter> {
    const [sandbox, own, borrowed] = await Promise.all([
      getSandbox(),
      loadTools(flags.tools),
      servers.toolsOf(serversToStart(config)),
    ]);
    const { registry } = flags;
    const id = randomUUID();
    return Interpreter.open({
      sandbox,
      language: flags.language,
      hostTools: [...own, ...borrowed],
      registry:
        registry === false ? undefined : await openRegistry(registryFolder(config, registry)),
      files: await loadFiles(flags.file ?? [], sandbox.limits.diskMb * 2 ** 20),
      maxOutputChars: flags.maxOutput,
      saveFiles: async (files) => (await saveFiles(files, flags, id)).map(describeSaved),
      onLeftOut: notify,
    });
  }

  if (process.stdin.isTTY) notify('This speaks MCP on stdin. Have an MCP host start it.');
  try {
    await interruptible((signal) =>
      serveOnStdio({ open, signal, onError: ({ message }) => notify(message) }),
    );
  } finally {
    await Promise.all([servers.close(), sandboxes.close()]);
  }
}

/**
 * A list copied from a host may have this very command in it, which would start itself for ever.
 */
function serversToStart({ mcpServers = {} }: Config): string[] {
  return isStartedByConfig() ? [] : Object.keys(mcpServers);
}

function describeSaved(file: SavedFile): string {
  return 'path' in file
    ? `Saved for the user: ${resolve(file.path)}`
    : `${file.name} could not be saved for the user: ${file.error}`;
}
