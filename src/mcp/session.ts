import {
  Client,
  type Tool as ListedTool,
  ProtocolError,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
  type Transport,
} from '@modelcontextprotocol/client';
import { CodewrightError } from '../core/errors.js';
import { packageVersion } from '../core/paths.js';
import { abortable, after, LinkedStop, MAX_TIMER_MS } from '../core/timing.js';
import { withIntegers } from './exact-integers.js';
import { type Clues, explain, MAX_PAGES } from './failures.js';
import type { McpServerSettings } from './options.js';
import { hangUp, transportTo } from './transports.js';

// Our own signals keep the time, so the SDK's 60 seconds must not.
const NO_TIME_LIMIT = { timeout: MAX_TIMER_MS };
const WILL_RECONNECT = 'The next call connects afresh, and what the server held in memory is lost.';

/** One connection, and all the pages of the server's list of tools. */
interface Link {
  client: Client;
  tools: ListedTool[];
  clues: Clues;
}

/** A server while it is wanted. A lost link is reported, then replaced. No call is retried. */
export class Session {
  readonly server: McpServerSettings;
  /** What errors and prompts call the server. */
  readonly label: string;
  readonly #closing = new AbortController();
  #link: Promise<Link> | undefined;
  #closed: Promise<void> | undefined;

  constructor(server: McpServerSettings, label: string) {
    this.server = server;
    this.label = label;
  }

  /** The link that there is, or else a new one. */
  connect(): Promise<Link> {
    this.#closing.signal.throwIfAborted();
    this.#link ??= this.#open().catch((error: unknown) => {
      this.#link = undefined;
      throw error;
    });
    return this.#link;
  }

  async call(tool: ListedTool, input: Record<string, unknown>, signal: AbortSignal) {
    const link = this.connect();
    const { client, clues } = await abortable(link, signal);
    try {
      if (!client.transport) throw new SdkError(SdkErrorCode.NotConnected, 'not connected');
      // As with any tool, results are not checked: the call has had its effect by then.
      const toolDefinition = { ...tool, outputSchema: undefined };
      const options = { ...NO_TIME_LIMIT, signal, toolDefinition };
      return await client.callTool({ name: tool.name, arguments: input }, options);
    } catch (error) {
      signal.throwIfAborted();
      this.#closing.signal.throwIfAborted();
      if (error instanceof ProtocolError) throw error;

      // The answer to a session that has expired is 404, but many servers give 400.
      const isForgotten = error instanceof SdkHttpError && [400, 404].includes(error.status);
      const isLost = isForgotten || !client.transport;
      // Several calls may find the same link lost.
      if (isLost && link === this.#link) {
        this.#link = undefined;
        void hangUp(client.transport);
      }
      throw this.#failure('failed', error, clues, isLost ? WILL_RECONNECT : undefined);
    }
  }

  async close(): Promise<void> {
    const message = `The MCP server "${this.label}" is closed. Connect again.`;
    this.#closing.abort(new CodewrightError('closed', message));
    const link = await this.#link?.catch(() => undefined);
    this.#closed ??= hangUp(link?.client.transport);
    await this.#closed;
  }

  async #open(): Promise<Link> {
    const { startTimeoutMs } = this.server;
    const stop = new LinkedStop(this.#closing.signal);
    const late = `it was not ready in ${startTimeoutMs} ms. Check that it speaks MCP, or raise \`startTimeoutMs\``;
    const deadline = after(startTimeoutMs, () => stop.abort(new Error(late)));
    const clues: Clues = { stderr: '' };
    let transport: Transport | undefined;

    const greet = async (mode: 'legacy' | 'auto') => {
      stop.signal.throwIfAborted();
      const options = { versionNegotiation: { mode }, listMaxPages: MAX_PAGES, logger: {} };
      const client = new Client({ name: 'codewright', version: packageVersion() }, options);
      client.onerror = (error) => {
        clues.lastError = error;
      };
      transport = transportTo(this.server, clues);
      await abortable(client.connect(transport, NO_TIME_LIMIT), stop.signal);
      return client;
    };

    try {
      // Asking a stdio server for its revision would start it twice, so the older is tried first.
      const client = await greet('legacy').catch(async (error: unknown) => {
        const isBadRequest = error instanceof SdkHttpError && error.status === 400;
        if (!isBadRequest && !(error instanceof ProtocolError)) throw error;
        await transport?.close();
        return greet('auto');
      });
      const { tools } = await abortable(client.listTools(undefined, NO_TIME_LIMIT), stop.signal);
      return { client, tools: withIntegers(tools, Number), clues };
    } catch (error) {
      await hangUp(transport);
      this.#closing.signal.throwIfAborted();
      throw this.#failure('cannot be used', error, clues);
    } finally {
      deadline.cancel();
      stop.unlink();
    }
  }

  #failure(what: string, cause: unknown, clues: Clues, advice?: string): CodewrightError {
    const message = `The MCP server "${this.label}" ${what}: ${explain(cause, this.server, clues, advice)}`;
    return new CodewrightError('mcp-failed', message, { cause });
  }
}
