/** A registry as an agent sees it: the tools in its prompt, and functions to find and make more. */
import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import * as z from 'zod';
import type { Library, LibraryUser } from '../agent/library.js';
import { parseOptions } from '../core/options.js';
import { Paused, type RunToolContext } from '../runs/run.js';
import { declarationOf, definitionOf, type Tool } from '../tools/tool.js';
import { type ToolMaking, toolMakingOptions } from './options.js';
import type { ToolSummary } from './registry/catalogue.js';
import { type RegistryFolder, unlessDamaged } from './registry/folder.js';
import { isReport, summarise } from './report.js';
import { whyUnusable } from './requirements.js';
import { testCases } from './tester/test-case.js';
import { keepTool, writeTool } from './write-tool.js';

// Up to this many are all put in the prompt. Of more, only those that fit the task are.
const MAX_SHOWN = 10;
const MAX_FOUND = 5;

const request = z.object({
  request: z.union(
    [
      z.string().trim().min(1),
      // What the kernel makes of a function: see guest/codewright_guest/toolsmith/keeping.py.
      z.object({ name: z.string(), code: z.string(), cases: z.unknown() }),
    ],
    'say what it must do, or pass a function that your code has defined',
  ),
  name: z.string().trim().min(1).optional(),
});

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

    async shownTo(agent, task) {
      const isUsable = await usableBy(agent, folder);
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

async function usableBy(agent: LibraryUser, folder: RegistryFolder) {
  const sandbox = await agent.sandbox();
  return ({ name, version }: ToolSummary): boolean => {
    const tool =
      !agent.takenNames.includes(name) && unlessDamaged(() => folder.load(name, version));
    return Boolean(tool && !whyUnusable(tool, sandbox, agent.hostTools));
  };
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
    async execute({ query }) {
      const found = folder.search(query, MAX_FOUND, await usableBy(agent, folder));
      const define = found.map(({ name, version }) => definitionOf(folder.load(name, version)));
      return { value: define.map(declarationOf), define };
    },
  };
}

function createTool(making: ToolMaking, agent: LibraryUser): Tool {
  return {
    name: 'create_tool',
    description: [
      'Saves a tested function for later tasks, and returns its signature. It is then defined: call it by name. Use it when you are asked for a tool, and search first.',
      'Pass a function of your own, with type hints and a docstring, once you have called it and checked what it gives: those calls become its tests. Or say what is wanted, to have one written.',
    ].join('\n'),
    input: {
      type: 'object',
      properties: {
        request: {
          description:
            'The function itself. Or as text, what it must do, with its parameters and result.',
        },
        name: text(
          'With text: in lower case. The name of a saved function makes a new version of that.',
        ),
        packages: {
          type: 'array',
          items: { type: 'string' },
          description: 'With a function: any that it needs but does not import, such as openpyxl.',
        },
      },
      required: ['request'],
    },
    output: { type: 'string' },
    timeoutMs: Number.POSITIVE_INFINITY,
    definesTools: true,
    resumable: true,

    async execute(given, { run, callId, signal }: RunToolContext) {
      if (!run) throw new Error('only an agent can call this');
      const { request: wanted, name } = parseOptions(request, given, 'create_tool');
      const isKept = typeof wanted !== 'string';
      if (isKept && name !== undefined && name !== wanted.name) {
        throw new Error(
          `a function is saved under its own name. Define it as ${name}, and call it again`,
        );
      }

      const settings = { runId: callId, signals: [signal], onApproval: making.onApproval };
      const result = await run.nest(settings, (own) =>
        isKept
          ? keepTool(own, making, {
              ...wanted,
              tests: parseOptions(testCases, wanted.cases, 'Its calls'),
            })
          : writeTool(own, making, { agent: 'toolsmith', request: wanted, name, tests: [] }),
      );

      if (result.status === 'paused') throw new Paused(result.approvals);
      const report = result.answer;
      if (!isReport(report)) throw new Error('no tool was made, as the budget is spent');
      if (report.status !== 'registered' || !report.name) throw new Error(summarise(report));

      const tool = making.folder.load(report.name, report.version);
      if (agent.takenNames.includes(tool.name)) {
        throw new Error(`${tool.name} was saved, but you have a tool of that name`);
      }
      const why = whyUnusable(tool, await agent.sandbox(), agent.hostTools);
      if (why) throw new Error(`${tool.name} was saved, but it ${why}`);
      // With `isKept` the kernel does not warn that the code's own function hides the saved one.
      return {
        value: declarationOf(tool),
        define: [{ ...definitionOf(tool), ...(isKept && { isKept }) }],
      };
    },
  };
}
