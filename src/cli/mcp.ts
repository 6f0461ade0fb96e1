import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import { SandboxSource } from '../agent/sandbox-source.js';
import { registryFolder } from '../config/files.js';
import { isStartedByConfig, McpPool } from '../config/pools.js';
import { loadFiles, withTypeableNames } from '../kernel/files.js';
import { Interpreter } from '../mcp/serve/interpreter.js';
import { serveOnStdio } from '../mcp/serve/stdio.js';
import { openRegistry } from '../toolsmith/registry/registry.js';
import { interruptible } from './exit.js';
import { checkOutFolder, type SavedFile, saveFiles } from './files.js';
import type { AgentFlags } from './flags.js';
import type { Session } from './session.js';
import { loadConfig, loadTools, sandboxUnder } from './settings.js';
import { say } from './terminal/print-result.js';

/** `codewright mcp` */
export async function mcp(session: Session, flags: AgentFlags & { maxOutput: number }) {
  const { onProgress } = session.screen;
  const config = await loadConfig(flags);
  await checkOutFolder(flags.out);
  const servers = session.own(new McpPool(config, onProgress));
  const source = session.own(new SandboxSource(sandboxUnder(config, flags), onProgress));
  // A list copied from a host may have this very command in it, which would start itself for ever.
  const serverNames = isStartedByConfig() ? [] : Object.keys(config.mcpServers ?? {});

  async function open(): Promise<Interpreter> {
    const [sandbox, own, borrowed] = await Promise.all([
      source.get(),
      loadTools(flags),
      servers.toolsOf(serverNames),
    ]);
    const { registry } = flags;
    const id = randomUUID();
    return Interpreter.open({
      sandbox,
      language: flags.language,
      hostTools: [...own, ...borrowed],
      registry:
        registry === false ? undefined : await openRegistry(registryFolder(config, registry)),
      files: withTypeableNames(await loadFiles(flags.file ?? [], sandbox.limits.diskMb * 2 ** 20)),
      maxOutputChars: flags.maxOutput,
      saveFiles: async (files) => (await saveFiles(files, flags, id)).map(describeSaved),
      onLeftOut: say,
    });
  }

  if (process.stdin.isTTY) say('This speaks MCP on stdin. Have an MCP host start it.');
  await interruptible((signal) =>
    serveOnStdio({ open, signal, onError: ({ message }) => say(message) }),
  );
}

function describeSaved(file: SavedFile): string {
  return 'path' in file
    ? `Saved for the user: ${resolve(file.path)}`
    : `${file.name} could not be saved for the user: ${file.error}`;
}
