/** The sandboxes and MCP servers that the agents of a team share. */
import { isDeepStrictEqual } from 'node:util';
import { SandboxSource } from '../agent/sandbox-source.js';
import { type SandboxOptions, settingsOf } from '../backends/options.js';
import type { Sandbox } from '../backends/sandbox.js';
import { CodewrightError } from '../core/errors.js';
import type { ProgressListener } from '../core/progress.js';
import type { McpConnection } from '../mcp/connect.js';
import type { Tool } from '../tools/tool.js';
import type { Config } from './config.js';
import { blaming, requireKey } from './mistakes.js';

const teamClosed = () => new CodewrightError('closed', 'This team is closed. Open another.');

/** A team's sandboxes: one for each set of settings, made when it is first needed. */
export class SandboxPool {
  readonly #slots: { backend: unknown; settings: object; source: SandboxSource }[] = [];

  /** Checks the options now, and gives the function that gets their sandbox. */
  reserve(options: SandboxOptions): () => Promise<Sandbox> {
    const { onProgress, signal, backend, ...settings } = settingsOf(options);
    const same = this.#slots.find(
      (each) => each.backend === backend && isDeepStrictEqual(each.settings, settings),
    );
    const slot = same ?? { backend, settings, source: new SandboxSource(options) };
    if (!same) this.#slots.push(slot);
    return () => slot.source.get();
  }

  /** Gives up on those that are starting, and closes the rest. */
  async close(): Promise<void> {
    await Promise.all(this.#slots.map(({ source }) => source.close(teamClosed())));
  }
}

/** Set for each server that a config starts. */
const MARK = 'CODEWRIGHT_MCP_CHILD';

/** Whether this process is one of some config's `mcpServers`. */
export const isStartedByConfig = (): boolean => MARK in process.env;

/** A config's MCP servers. Each is started once, when its tools are first asked for. */
export class McpPool {
  readonly #config: Config;
  readonly #onProgress: ProgressListener | undefined;
  readonly #connections = new Map<string, Promise<McpConnection>>();
  readonly #closing = new AbortController();

  constructor(config: Config, onProgress: ProgressListener | undefined) {
    this.#config = config;
    this.#onProgress = onProgress;
  }

  /** Starts these servers side by side. A failure is placed at its server's line. */
  async toolsOf(names: readonly string[]): Promise<Tool[]> {
    const connections = [...new Set(names)].map((name) => {
      const connection = this.#connections.get(name) ?? this.#connect(name);
      this.#connections.set(name, connection);
      return connection;
    });
    return (await Promise.all(connections)).flatMap(({ tools }) => tools);
  }

  /** Gives up on those that are starting, and closes the rest. */
  async close(): Promise<void> {
    this.#closing.abort(teamClosed());
    const opened = [...this.#connections.values()].map((each) => each.catch(() => undefined));
    await Promise.all(opened.map(async (connection) => (await connection)?.close()));
  }

  async #connect(name: string): Promise<McpConnection> {
    const path = ['mcpServers', name];
    requireKey(this.#config, path);
    const given = this.#config.mcpServers?.[name] ?? {};
    const server = {
      ...given,
      prefix: given.prefix ?? `${name}_`,
      ...(given.command && { env: { ...given.env, [MARK]: '1' } }),
    };

    const { connectMcp } = await import('../mcp/connect.js');
    const options = { name, signal: this.#closing.signal, onProgress: this.#onProgress };
    return blaming(this.#config, [path], () => connectMcp(server, options));
  }
}
