/** Words for why a server failed. They may reach a model, so they hold no secret. */
import { basename } from 'node:path';
import { SdkError, SdkErrorCode, SdkHttpError } from '@modelcontextprotocol/client';
import { messageOf, systemCodeOf } from '../core/errors.js';
import { truncate } from '../core/text.js';
import type { McpServerOptions } from './options.js';

/** How many pages a server's list of tools may have. */
export const MAX_PAGES = 100;

const MAX_STDERR_CHARS = 1500;
const MAX_REASON_CHARS = 500;
// Anything shorter is a setting such as `true`.
const MIN_SECRET_CHARS = 8;

/** What a connection has noticed, which may say why it failed. */
export interface Clues {
  /** The end of what a stdio server has written there. */
  stderr: string;
  /** The transport's last complaint. */
  lastError?: Error;
}

/** The reason for a failure, then any advice, then the end of the server's stderr. */
export function explain(error: unknown, server: McpServerOptions, clues: Clues, advice?: string) {
  const why = reasonOf(error, server, clues.lastError);
  const reason = truncate(conceal(why, server), MAX_REASON_CHARS).replace(/\.?$/, '.');
  const stderr = conceal(clues.stderr, server).trim().slice(-MAX_STDERR_CHARS);
  return [reason, advice, stderr && `Its stderr ends:\n${stderr}`].filter(Boolean).join(' ');
}

/** What to call a server that has no name. Arguments and queries may hold keys. */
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
