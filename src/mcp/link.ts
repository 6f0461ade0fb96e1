/** One connection to a server, and words for why it failed. */
import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import { StringDecoder } from 'node:string_decoder';
import {
  Client,
  ProtocolError,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
  StreamableHTTPClientTransport,
  type Transport,
} from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { messageOf, systemCodeOf } from '../core/errors.js';
import { packageVersion } from '../core/paths.js';
import { truncate } from '../core/text.js';
import { abortable, MAX_TIMER_MS } from '../core/timing.js';
import type { McpServerOptions } from './options.js';

/** Our own signals keep the time, so the SDK's 60 seconds must not. */
export const NO_TIME_LIMIT = { timeout: MAX_TIMER_MS };

const KEPT_STDERR_CHARS = 16_000;
const GOODBYE_MS = 1000;
const MAX_PAGES = 100;
const MAX_STDERR_CHARS = 1500;
const MAX_REASON_CHARS = 500;
// Anything shorter is a setting such as `true`.
const MIN_SECRET_CHARS = 8;

/** The SDK's client and transport, and what is known of why they failed. */
export class Link {
  isOver = false;
  client = this.#newClient('legacy');
  readonly #server: McpServerOptions;
  #transport: Transport | undefined;
  #closed: Promise<void> | undefined;
  /** The end of what a stdio server has written there. */
  #stderr = '';
  /** The transport's last complaint, which may be why it closed. */
  #lastError: Error | undefined;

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

  /**
   * The reason for a failure, then any advice, then the end of the server's stderr. This may reach
   * a model, so it holds no secret.
   */
  explain(error: unknown, advice?: string): string {
    const server = this.#server;
    const why = reasonOf(error, server, this.#lastError);
    const reason = truncate(conceal(why, server), MAX_REASON_CHARS).replace(/\.?$/, '.');
    const stderr = conceal(this.#stderr, server).trim().slice(-MAX_STDERR_CHARS);
    return [reason, advice, stderr && `Its stderr ends:\n${stderr}`].filter(Boolean).join(' ');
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
    const client = new Client({ name: 'codewright', version: packageVersion() }, options);
    client.onerror = (error) => {
      this.#lastError = error;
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
      this.#stderr = (this.#stderr + decoder.write(chunk)).slice(-KEPT_STDERR_CHARS);
    });
    return transport;
  }
}

/**
 * What to call a server that has no name. Arguments and queries may hold keys, so they are left
 * out.
 */
export function labelOf({ command = '', url }: McpServerOptions): string {
  return url ? new URL(url).host : basename(command);
}

function reasonOf(error: unknown, { command }: McpServerOptions, lastError?: Error): string {
  if (error instanceof SdkHttpError) return `it answered HTTP ${error.status}. ${adviceOn(error)}`;
  if (error instanceof SdkError && error.code === SdkErrorCode.ListPaginationExceeded) {
    return `its list of tools had not ended after ${MAX_PAGES} pages`;
  }
  if (lastError?.message.includes('exceeded maximum size')) {
    return 'it sent a message of over 10 MB. Ask it for less at a time';
  }
  const hasEnded =
    error instanceof SdkError &&
    [SdkErrorCode.ConnectionClosed, SdkErrorCode.NotConnected].includes(error.code);
  if (hasEnded) return command ? 'its process ended' : 'the connection was closed';

  if (systemCodeOf(error) === 'ENOENT') {
    const advice = command?.includes(' ') ? 'Put its arguments in `args`' : 'Check it, and PATH';
    return `there is no command "${labelOf({ command })}". ${advice}`;
  }
  // `fetch` keeps the reason in its cause.
  const cause = error instanceof TypeError ? error.cause : undefined;
  if (!cause) return messageOf(error);
  return `it could not be reached (${systemCodeOf(cause) ?? messageOf(cause)}). Check \`url\`, and that it is running`;
}

function adviceOn({ status, message }: SdkHttpError): string {
  if (status === 401 || status === 403) return 'Give it a valid token in `headers`';
  if (status === 404 || status === 405) return 'Check that `url` is its streamable HTTP endpoint';
  return message;
}

function conceal(text: string, { env, headers, url }: McpServerOptions): string {
  const query = url ? [...new URL(url).searchParams] : [];
  return [...Object.entries({ ...env, ...headers }), ...query]
    .map(([name, value]) => ({ name, secret: value.replace(/^(Bearer|Basic) /i, '').trim() }))
    .filter(({ secret }) => secret.length >= MIN_SECRET_CHARS)
    .sort((one, other) => other.secret.length - one.secret.length)
    .reduce((kept, { name, secret }) => kept.replaceAll(secret, () => `[${name}]`), text);
}
