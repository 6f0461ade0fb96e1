import {
  type CallToolResult,
  type Tool as ListedTool,
  ProtocolError,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
} from '@modelcontextprotocol/client';
import { CodewrightError } from '../core/errors.js';
import { abortable, after, LinkedStop } from '../core/timing.js';
import { Link, NO_TIME_LIMIT } from './link.js';
import type { McpServerSettings } from './options.js';

const WILL_RECONNECT = 'The next call connects afresh, and what the server held in memory is lost.';

/**
 * A server for as long as it is wanted. A lost link is reported, then replaced. No call is retried.
 */
export class Session {
  readonly server: McpServerSettings;
  /** What errors and prompts call the server. */
  readonly label: string;
  readonly #closing = new AbortController();
  #link: Link | undefined;
  #current: Promise<{ link: Link; tools: ListedTool[] }> | undefined;

  constructor(server: McpServerSettings, label: string) {
    this.server = server;
    this.label = label;
  }

  /** Connects, and gives all the pages of its list. */
  async start(signal: AbortSignal | undefined): Promise<ListedTool[]> {
    signal?.throwIfAborted();
    return (await abortable(this.#connected(), signal)).tools;
  }

  async call(
    tool: ListedTool,
    input: Record<string, unknown>,
    signal: AbortSignal,
  ): Promise<CallToolResult> {
    this.#closing.signal.throwIfAborted();
    const { link } = await abortable(this.#connected(), signal);
    try {
      if (link.isOver) throw new SdkError(SdkErrorCode.NotConnected, 'not connected');
      // As with any tool, results are not checked: the call has had its effect by then.
      const toolDefinition = { ...tool, outputSchema: undefined };
      const options = { ...NO_TIME_LIMIT, signal, toolDefinition };
      return await link.client.callTool({ name: tool.name, arguments: input }, options);
    } catch (error) {
      signal.throwIfAborted();
      this.#closing.signal.throwIfAborted();
      if (error instanceof ProtocolError) throw error;

      const isLost = link.isOver || isForgotten(error);
      if (isLost) this.#drop(link);
      throw this.#failure('failed', error, link, isLost ? WILL_RECONNECT : undefined);
    }
  }

  async close(): Promise<void> {
    const message = `The MCP server "${this.label}" is closed. Connect again.`;
    this.#closing.abort(new CodewrightError('closed', message));
    await this.#current?.catch(() => {});
    await this.#link?.close();
  }

  #connected() {
    this.#current ??= this.#connect().catch((error: unknown) => {
      this.#current = undefined;
      throw error;
    });
    return this.#current;
  }

  async #connect() {
    const { startTimeoutMs } = this.server;
    const link = new Link(this.server);
    const stop = new LinkedStop(this.#closing.signal);
    const late = `it was not ready in ${startTimeoutMs} ms. Check that it speaks MCP, or raise \`startTimeoutMs\``;
    const deadline = after(startTimeoutMs, () => stop.abort(new Error(late)));

    try {
      await link.open(stop.signal);
      const listing = link.client.listTools(undefined, NO_TIME_LIMIT);
      const { tools } = await abortable(listing, stop.signal);
      this.#link = link;
      return { link, tools };
    } catch (error) {
      await link.close();
      this.#closing.signal.throwIfAborted();
      throw this.#failure('cannot be used', error, link);
    } finally {
      deadline.cancel();
      stop.unlink();
    }
  }

  /** Several calls may find the same link lost. */
  #drop(link: Link): void {
    if (link !== this.#link) return;
    this.#link = undefined;
    this.#current = undefined;
    void link.close();
  }

  #failure(what: string, cause: unknown, link: Link, advice?: string): CodewrightError {
    const message = `The MCP server "${this.label}" ${what}: ${link.explain(cause, advice)}`;
    return new CodewrightError('mcp-failed', message, { cause });
  }
}

/** The answer to a session that has expired is 404, but many servers give 400. */
function isForgotten(error: unknown): boolean {
  return error instanceof SdkHttpError && [400, 404].includes(error.status);
}
