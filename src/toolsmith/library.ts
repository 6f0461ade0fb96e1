/** A registry as an agent sees it: the tools in its prompt, and functions to find and make more. */
import type { Library, LibraryUser } from '../agent/library.js';
import { CodewrightError } from '../core/errors.js';
import { Paused, type RunToolContext } from '../runs/run.js';
import { toIdentifier } from '../tools/syntax.js';
import type { Tool } from '../tools/tool.js';
import { declarationOf, definitionOf } from '../tools/tool.js';
import { type ToolMaking, toolMakingOptions } from './options.js';
import { isReport, summarise } from './pipeline.js';
import type { Catalogue, ToolSummary } from './registry/catalogue.js';
import { writeTool } from './write-tool.js';

// Up to this many are all put in the prompt. Of more, only those that fit the task are.
const MAX_SHOWN = 10;
const MAX_FOUND = 5;

const text = (description: string) => ({ type: 'string', pattern: '\\S', description });

/** Tools are made with the agent's own model, sandbox and tools, but for what `own` has. */
export function libraryOf(catalogue: Catalogue, own?: Partial<ToolMaking>): Library {
  return {
    logUse: (use) => catalogue.logUse(use),
    active: () => catalogue.active,

    guardedFolder: own?.needsApproval ? catalogue.folder.realPath : undefined,

    toolsFor(agent, colleagues = []) {
      // Or `create_tool` would be a way round the approval that a handoff needs.
      const keeper = colleagues.find(
        ({ guardedFolder }) => guardedFolder === catalogue.folder.realPath,
      );
      if (keeper && !own?.needsApproval) return keeper.toolsFor(agent);

      const making = { ...agent, ...toolMakingOptions.parse({}), ...own, catalogue };
      // A small model does worse for every function that it is shown.
      const searches = !agent.model().small || catalogue.names.length > MAX_SHOWN;
      return [
        ...(searches ? [searchTool(catalogue, agent)] : []),
        ...(agent.createsTools ? [createTool(making, agent)] : []),
      ];
    },

    shownTo(agent, task) {
      const { names } = catalogue;
      const isUsable = usableBy(agent);
      const shown =
        names.length > MAX_SHOWN
          ? catalogue.search(task, MAX_FOUND, isUsable)
          : names.flatMap((name) => catalogue.findReadable(name) ?? []).filter(isUsable);
      return shown.map(({ name, version }) => ({ name, version }));
    },

    load: (pins) =>
      pins.flatMap(({ name, version }) => {
        try {
          return [catalogue.load(name, version)];
        } catch (error) {
          // It has been deleted or edited since the run began.
          if (error instanceof CodewrightError) return [];
          throw error;
        }
      }),
  };
}

function usableBy(agent: LibraryUser): (tool: ToolSummary) => boolean {
  return ({ name, uses, edited }) =>
    !edited && !agent.takenNames.includes(name) && lackedAmong(agent.hostTools, uses).length === 0;
}

/** The host tools that a tool `uses`, and that are not among these. */
export function lackedAmong(hostTools: readonly Tool[], uses: string[]): string[] {
  return uses.filter((used) => !hostTools.some(({ name }) => toIdentifier(name) === used));
}

function searchTool(catalogue: Catalogue, agent: LibraryUser): Tool<{ query: string }> {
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
      const found = catalogue.search(query, MAX_FOUND, usableBy(agent));
      const define = found.map(({ name, version }) => definitionOf(catalogue.load(name, version)));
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

      const tool = making.catalogue.load(report.name, report.version);
      if (agent.takenNames.includes(tool.name)) {
        throw new Error(`${tool.name} was saved, but you have a tool of that name`);
      }
      const lacked = lackedAmong(agent.hostTools, tool.uses);
      if (lacked.length > 0) {
        throw new Error(
          `${tool.name} was saved, but it calls ${lacked.join(' and ')}, which you lack`,
        );
      }
      return { value: declarationOf(tool), define: [definitionOf(tool)] };
    },
  };
}
