/** One connection to a server, from its start to its end. */
import { existsSync } from 'node:fs';
import { StringDecoder } from 'node:string_decoder';
import {
  Client,
  ProtocolError,
  SdkHttpError,
  StreamableHTTPClientTransport,
  type Transport,
} from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { abortable, MAX_TIMER_MS } from '../core/timing.js';
import { identity } from './identity.js';
import type { McpServerOptions } from './options.js';

/** The most pages that a list of tools may have. */
export const MAX_PAGES = 100;

/** Our own signals keep the time, so the SDK's 60 seconds must not. */
export const NO_TIME_LIMIT = { timeout: MAX_TIMER_MS };

const KEPT_STDERR_CHARS = 16_000;
const GOODBYE_MS = 1000;

/** The SDK's client and transport, and what is known of why they failed. */
export class Link {
  /** The end of what a stdio server has written there. */
  stderr = '';
  /** The transport's last complaint, which may be why it closed. */
  lastError: Error | undefined;
  isOver = false;
  client = this.#newClient('legacy');
  readonly #server: McpServerOptions;
  #transport: Transport | undefined;
  #closed: Promise<void> | undefined;

  constructor(server: McpServerOptions) {
    this.#server = server;
  }

  /** Whatever comes of this, `close` must follow. */
  async open(signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const connect = () => {
      const transport = this.#newTransport();
      this.#transport = transport;
      return abortable(this.client.connect(transport, NO_TIME_LIMIT), signal);
    };

    // Asking a stdio server for its revision would start it twice, so the older one is tried first.
    await connect().catch(async (error: unknown) => {
      const isRefusal =
        error instanceof ProtocolError || (error instanceof SdkHttpError && error.status === 400);
      if (!isRefusal) throw error;
      await this.#transport?.close();
      signal.throwIfAborted();
      this.client = this.#newClient('auto');
      await connect();
    });
    this.client.onclose = () => {
      this.isOver = true;
    };
  }

  /** Ends the session, or the process: by its stdin, then SIGTERM, then SIGKILL. */
  close(): Promise<void> {
    this.isOver = true;
    this.#closed ??= this.#close();
    return this.#closed;
  }

  async #close(): Promise<void> {
    const transport = this.#transport;
    if (transport instanceof StreamableHTTPClientTransport) {
      // A server that has gone needs no goodbye.
      await abortable(transport.terminateSession(), AbortSignal.timeout(GOODBYE_MS)).catch(
        () => {},
      );
    }
    await transport?.close();
  }

  #newClient(mode: 'legacy' | 'auto'): Client {
    const options = { versionNegotiation: { mode }, listMaxPages: MAX_PAGES, logger: {} };
    const client = new Client(identity(), options);
    client.onerror = (error) => {
      this.lastError = error;
    };
    return client;
  }

  #newTransport(): Transport {
    const { command = '', args = [], env, cwd, url, headers } = this.#server;
    if (url) return new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } });

    // Node would report this as a missing command.
    if (cwd && !existsSync(cwd)) throw new Error(`its \`cwd\`, ${cwd}, does not exist`);
    const transport = new StdioClientTransport({
      command,
      args: [...args],
      env,
      cwd,
      stderr: 'pipe',
    });
    const decoder = new StringDecoder();
    transport.stderr?.on('data', (chunk: Buffer) => {
      this.stderr = (this.stderr + decoder.write(chunk)).slice(-KEPT_STDERR_CHARS);
    });
    return transport;
  }
}
