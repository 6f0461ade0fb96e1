/** The ways out of a sealed kernel that a sandbox may open. Code passes each by calling the host. */
import type { Json } from '../core/values.js';
import type { Tool } from '../tools/tool.js';
import { openToolbox, type Toolbox } from '../tools/toolbox.js';
import type { Installer } from './backend.js';
import type { ToolResult } from './call-handler.js';
import type { DoorSettings, GuestMessageOf, HostMessage, Install } from './protocol.js';

/** The names under which the doors appear in events, spans and approvals. */
export const DOOR_TOOLS = {
  request: 'http_request',
  tunnel: 'http_tunnel',
  install: 'install_packages',
};

/** Whether more came of a call than its result holds: it opened a tunnel, or got a long reply. */
export function wentOnUnrecorded(tool: string, result: ToolResult | undefined): boolean {
  if (!result || !('output' in result)) return tool === DOOR_TOOLS.tunnel;
  return (
    tool === DOOR_TOOLS.tunnel || (tool === DOOR_TOOLS.request && 'rest' in Object(result.output))
  );
}

/** Work for code that has no effect of its own, such as reading a reply, and so is not recorded. */
export type Errand = (
  input: unknown,
  signal: AbortSignal,
) => Promise<{ value?: Json; payload?: Uint8Array[]; onSent?(part: Uint8Array): void }>;

/** What a kernel's proxy needs of that kernel. */
export interface ProxyOwner {
  send(message: HostMessage, ...payload: Uint8Array[]): void;
  /** Calls a tool as if the cell that is running had. */
  call(name: string, input: Json): Promise<unknown>;
}

/** The host's end of the connections that a kernel's programs make. */
export interface KernelProxy {
  hear(message: GuestMessageOf<'tunnel'>, payload: Buffer): void;
  close(): void;
}

/** One way out, for all the kernels of a sandbox. */
export interface Door {
  /** Calls to these are approved, recorded and retraced as any tool's are. No prompt declares them. */
  tools: Tool[];
  errands: Record<string, Errand>;
  /** What each runner is told. */
  settings: DoorSettings;
  proxyFor?(owner: ProxyOwner): KernelProxy;
  /** Gives the place where a kernel finds packages that it, or a saved one, has installed. */
  findInstalled?(install: Install, signal: AbortSignal): Promise<ReturnType<Installer['placeOf']>>;
  close(): void;
}

/** All of a sandbox's doors as one. */
export type Doors = Door & { toolbox: Toolbox };

/** Puts doors together. No two have the same optional part. */
export async function joinDoors(doors: Door[]): Promise<Doors> {
  const tools = doors.flatMap((door) => door.tools);
  return {
    ...Object.assign({}, ...doors),
    tools,
    toolbox: await openToolbox(tools),
    errands: Object.assign({}, ...doors.map(({ errands }) => errands)),
    settings: Object.assign({}, ...doors.map(({ settings }) => settings)),
    close() {
      for (const door of doors) door.close();
    },
  };
}
