/** A registry as an agent sees it: the tools in its prompt, and functions to find and make more. */
import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { Library, LibraryUser } from '../agent/library.js';
import { Paused, type RunToolContext } from '../runs/run.js';
import { toPythonName } from '../tools/syntax.js';
import { declarationOf, definitionOf, type Tool } from '../tools/tool.js';
import { type ToolMaking, toolMakingOptions } from './options.js';
import { isReport, summarise } from './pipeline.js';
import type { ToolSummary } from './registry/catalogue.js';
import { type RegistryFolder, unlessDamaged } from './registry/folder.js';
import { writeTool } from './write-tool.js';

// Up to this many are all put in the prompt. Of more, only those that fit the task are.
const MAX_SHOWN = 10;
const MAX_FOUND = 5;

const text = (description: string) => ({ type: 'string', pattern: '\\S', description });

/** Tools are made with the agent's own model, sandbox and tools, but for what `own` has. */
export function libraryOf(folder: RegistryFolder, own?: Partial<ToolMaking>): Library {
  return {
    logUse: (use) => folder.logUse(use),
    active: () =>
      Object.fromEntries(folder.catalogue.tools.map(({ name, version }) => [name, version])),
    guardedFolder: own?.needsApproval ? realPathOf(folder.path) : undefined,

    toolsFor(agent, colleagues = []) {
      // Or `create_tool` would be a way round the approval that a handoff needs.
      const path = realPathOf(folder.path);
      const keeper = colleagues.find(({ guardedFolder }) => guardedFolder === path);
      if (keeper && !own?.needsApproval) return keeper.toolsFor(agent);

      const making = { ...agent, ...toolMakingOptions.parse({}), ...own, folder };
      // A small model does worse for every function that it is shown.
      const searches = !agent.model().small || folder.catalogue.tools.length > MAX_SHOWN;
      return [
        ...(searches ? [searchTool(folder, agent)] : []),
        ...(agent.createsTools ? [createTool(making, agent)] : []),
      ];
    },

    shownTo(agent, task) {
      const isUsable = usableBy(agent);
      const shown =
        folder.catalogue.tools.length > MAX_SHOWN
          ? folder.search(task, MAX_FOUND, isUsable)
          : folder.list().filter(isUsable);
      return shown.map(({ name, version }) => ({ name, version }));
    },

    // One may have been deleted or edited since the run began.
    load: (pins) =>
      pins.flatMap((pin) => unlessDamaged(() => folder.load(pin.name, pin.version)) ?? []),
  };
}

/** The same by whichever link a folder is reached. It may not have been made yet. */
function realPathOf(path: string): string {
  if (existsSync(path)) return realpathSync(path);
  return dirname(path) === path ? path : join(realPathOf(dirname(path)), basename(path));
}

function usableBy(agent: LibraryUser): (tool: ToolSummary) => boolean {
  return ({ name, uses, edited }) =>
    !edited && !agent.takenNames.includes(name) && lackedAmong(agent.hostTools, uses).length === 0;
}

/** The host tools that a tool `uses`, and that are not among these. */
export function lackedAmong(hostTools: readonly Tool[], uses: string[]): string[] {
  return uses.filter((used) => !hostTools.some(({ name }) => toPythonName(name) === used));
}

function searchTool(folder: RegistryFolder, agent: LibraryUser): Tool<{ query: string }> {
  return {
    name: 'search_tools',
    description:
      'Finds saved, tested functions. Those that it returns are then defined: call them by name.',
    input: {
      type: 'object',
      properties: { query: text('A few words on what it should do.') },
      required: ['query'],
    },
    output: { type: 'array', items: { type: 'string' } },
    definesTools: true,
    execute({ query }) {
      const found = folder.search(query, MAX_FOUND, usableBy(agent));
      const define = found.map(({ name, version }) => definitionOf(folder.load(name, version)));
      return { value: define.map(declarationOf), define };
    },
  };
}

function createTool(
  making: ToolMaking,
  agent: LibraryUser,
): Tool<{ request: string; name?: string }> {
  return {
    name: 'create_tool',
    description:
      'Has a function written, tested and saved for later tasks, and returns its signature. It is then defined: call it by name. Use it when you are asked for a tool, and search first.',
    input: {
      type: 'object',
      properties: {
        request: text('What it must do, with its parameters and result.'),
        name: text('In lower case. The name of a saved function makes a new version of that.'),
      },
      required: ['request'],
    },
    output: { type: 'string' },
    timeoutMs: Number.POSITIVE_INFINITY,
    definesTools: true,
    resumable: true,

    async execute({ request, name }, { run, callId, signal }: RunToolContext) {
      if (!run) throw new Error('only an agent can call this');
      const settings = { runId: callId, signals: [signal], onApproval: making.onApproval };
      const job = { agent: 'toolsmith', request, name, tests: [] };
      const result = await run.nest(settings, (own) => writeTool(own, making, job));

      if (result.status === 'paused') throw new Paused(result.approvals);
      const report = result.answer;
      if (!isReport(report)) throw new Error('no tool was made, as the budget is spent');
      if (report.status !== 'registered' || !report.name) throw new Error(summarise(report));

      const tool = making.folder.load(report.name, report.version);
      if (agent.takenNames.includes(tool.name)) {
        throw new Error(`${tool.name} was saved, but you have a tool of that name`);
      }
      const lacked = lackedAmong(agent.hostTools, tool.uses).join(' and ');
      if (lacked) throw new Error(`${tool.name} was saved, but it calls ${lacked}, which you lack`);
      return { value: declarationOf(tool), define: [definitionOf(tool)] };
    },
  };
}
