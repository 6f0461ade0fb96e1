/** The two ways to reach a server. Both keep large integers exact. */
import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import {
  deserializeMessage,
  type JSONRPCMessage,
  SdkError,
  SdkErrorCode,
  StreamableHTTPClientTransport,
  serializeMessage,
  type Transport,
} from '@modelcontextprotocol/client';
import { getDefaultEnvironment } from '@modelcontextprotocol/client/stdio';
import spawn from 'cross-spawn';
import { abortable } from '../core/timing.js';
import { markIntegers, markingLines, unmarkIntegers } from './exact-integers.js';
import type { Clues } from './failures.js';
import type { McpServerSettings } from './options.js';

const KEPT_STDERR_CHARS = 16_000;
const MAX_MESSAGE_CHARS = 10 * 2 ** 20;
const GOODBYE_MS = 1000;
const EXIT_MS = 2000;

/** It has yet to be started. */
export function transportTo(server: McpServerSettings, clues: Clues): Transport {
  const { url, headers } = server;
  if (!url) return new ProcessTransport(server, clues);
  return new StreamableHTTPClientTransport(new URL(url), {
    requestInit: { headers },
    fetch: fetchExactly,
  });
}

/** Ends the HTTP session, or the process. */
export async function hangUp(transport: Transport | undefined): Promise<void> {
  if (transport instanceof StreamableHTTPClientTransport) {
    // A server that has gone needs no goodbye.
    await abortable(transport.terminateSession(), AbortSignal.timeout(GOODBYE_MS)).catch(() => {});
  }
  await transport?.close();
}

async function fetchExactly(url: string | URL, init: RequestInit = {}): Promise<Response> {
  const body = typeof init.body === 'string' ? unmarkIntegers(init.body) : init.body;
  const response = await fetch(url, { ...init, body });
  if (!response.ok || !response.body) return response;
  const marked = response.body.pipeThrough(new TextDecoderStream()).pipeThrough(markingLines());
  return new Response(marked.pipeThrough(new TextEncoderStream()), response);
}

/** A line of JSON each way, on a process's stdio. The SDK's own transport gives no way at the text. */
class ProcessTransport implements Transport {
  onclose?: () => void;
  onerror?: (error: Error) => void;
  onmessage?: (message: JSONRPCMessage) => void;
  // The SDK knows a transport on stdio by these two.
  readonly stderr = null;
  readonly pid = null;
  readonly #server: McpServerSettings;
  readonly #clues: Clues;
  #child: ChildProcess | undefined;
  #partial = '';

  constructor(server: McpServerSettings, clues: Clues) {
    this.#server = server;
    this.#clues = clues;
  }

  async start(): Promise<void> {
    const { command = '', args = [], env, cwd } = this.#server;
    // Node would report this as a missing command.
    if (cwd && !existsSync(cwd)) throw new Error(`its \`cwd\`, ${cwd}, does not exist`);
    const options = { env: { ...getDefaultEnvironment(), ...env }, cwd, windowsHide: true };
    const child = spawn(command, args, options);
    this.#child = child;

    for (const each of [child, child.stdin, child.stdout]) {
      each?.on('error', (error: Error) => this.onerror?.(error));
    }
    child.on('close', () => {
      this.#child = undefined;
      this.onclose?.();
    });
    child.stdout?.setEncoding('utf8').on('data', (text: string) => this.#take(text));
    child.stderr?.setEncoding('utf8').on('data', (text: string) => {
      this.#clues.stderr = (this.#clues.stderr + text).slice(-KEPT_STDERR_CHARS);
    });
    await once(child, 'spawn');
  }

  async send(message: JSONRPCMessage): Promise<void> {
    const stdin = this.#child?.stdin;
    if (!stdin) throw new SdkError(SdkErrorCode.NotConnected, 'Not connected');
    stdin.write(unmarkIntegers(serializeMessage(message)));
  }

  /** Ends the process: by its stdin, then SIGTERM, then SIGKILL. */
  async close(): Promise<void> {
    const child = this.#child;
    this.#child = undefined;
    child?.stdin?.end();
    for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
      if (!child?.pid || child.exitCode !== null || child.signalCode !== null) break;
      await once(child, 'exit', { signal: AbortSignal.timeout(EXIT_MS) }).catch(() =>
        child.kill(signal),
      );
    }
    // A process that it started may hold these open.
    child?.stdout?.destroy();
    child?.stderr?.destroy();
  }

  #take(text: string): void {
    const [first = '', ...rest] = text.split('\n');
    const lines = [this.#partial + first, ...rest];
    if (lines.some(({ length }) => length > MAX_MESSAGE_CHARS)) {
      this.#partial = '';
      this.onerror?.(new Error('a message exceeded maximum size'));
      return void this.close();
    }

    this.#partial = lines.pop() ?? '';
    // Servers often log to stdout too.
    for (const line of lines.filter((each) => each.trimStart().startsWith('{'))) {
      try {
        this.onmessage?.(deserializeMessage(markIntegers(line)));
      } catch (cause) {
        this.onerror?.(new Error('it wrote a line that is no message', { cause }));
      }
    }
  }
}
