/** One kernel's use of its sandbox's doors. */
import { messageOf } from '../core/errors.js';
import { fieldOf } from '../core/unknown-values.js';
import type { Tool } from '../tools/tool.js';
import type { Toolbox } from '../tools/toolbox.js';
import type { Dropped } from './cell-result.js';
import type { CellRequest, CellRun } from './cell-run.js';
import type { Connection } from './connection.js';
import { DOOR_TOOLS, type Doors, type Errand } from './doors.js';
import { type Install, install } from './protocol.js';

const ownToolboxes = new WeakMap<Connection, Toolbox>();

/** What a cell may call besides its tools. */
export function passDoors(
  { doors, toolbox }: { doors?: Doors | undefined; toolbox: Toolbox },
  connection: Connection,
): Partial<CellRequest> {
  if (!doors) return {};
  const find: Errand = async (input, signal) => ({
    value: await pathOf(install.parse(input), { doors, connection, signal }),
  });
  const own = ownToolboxes.get(connection) ?? closingReplies(doors, connection);
  ownToolboxes.set(connection, own);
  return {
    toolbox: new Map([...toolbox, ...own]),
    errands: { ...doors.errands, 'find-installed': find },
  };
}

/** The doors' tools for one kernel. The replies that it leaves unread are closed when it ends. */
function closingReplies({ toolbox, errands }: Doors, connection: Connection): Toolbox {
  const request = toolbox.get(DOOR_TOOLS.request);
  if (!request) return toolbox;

  const replies: unknown[] = [];
  const execute: Tool['execute'] = async (input, context) => {
    const result = await request.tool.execute(input, context);
    const rest = fieldOf(result, 'rest');
    if (rest) replies.push(rest);
    return result;
  };
  void connection.closed.then(() => {
    const { signal } = new AbortController();
    for (const rest of replies) void errands['close-body']?.(rest, signal);
  });
  const own = { ...request, tool: { ...request.tool, execute } };
  return new Map(toolbox).set(DOOR_TOOLS.request, own);
}

/** Has a new kernel's supervisor relay its programs' connections, if they are to have a proxy. */
export function openProxy(
  doors: Doors | undefined,
  connection: Connection,
  running: () => CellRun | undefined,
): void {
  const port = doors?.settings.network?.proxy?.port;
  if (!doors?.proxyFor || !port) return;
  const proxy = doors.proxyFor({
    send: (message, ...payload) => connection.isOpen && connection.send(message, ...payload),
    call: (name, input) =>
      running()?.call(name, input) ??
      Promise.reject(new Error('hosts can be reached only while a cell runs')),
  });
  connection.onTunnel = proxy.hear;
  connection.send({ type: 'listen', port });
  void connection.closed.then(proxy.close);
}

/** Finds a saved kernel's packages. One that cannot be had does not cost the rest of its state. */
export async function installAgain(
  { doors, closing: signal }: { doors?: Doors | undefined; closing: AbortSignal },
  connection: Connection,
  installs: readonly Install[] = [],
) {
  const installed: { install: Install; path: string }[] = [];
  const missing: Dropped[] = [];
  for (const each of installs) {
    try {
      installed.push({ install: each, path: await pathOf(each, { doors, connection, signal }) });
    } catch (error) {
      const reason = `it could not be installed again: ${messageOf(error).slice(0, 500)}`;
      missing.push({ name: each.packages.join(', '), reason });
    }
  }
  return { installed, missing };
}

async function pathOf(
  given: Install,
  {
    doors,
    connection,
    signal,
  }: { doors: Doors | undefined; connection: Connection; signal: AbortSignal },
): Promise<string> {
  if (!doors?.findInstalled) throw new Error('this sandbox has no `installs`');
  const { path, source } = await doors.findInstalled(given, signal);
  if (source) connection.send({ type: 'mount', source, target: path });
  return path;
}
