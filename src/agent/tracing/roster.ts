/** What events do not tell of the agents that a run may reach: their keys and their servers. */
import { AgentCore } from '../agent-core.js';
import { SPECIALIST, type Specialist } from '../team/specialist.js';

/** The key of the {@link Specialist} behind a tool from `asTool`. */
export const BEHIND_TOOL = Symbol.for('codewright.behind-tool');

/** Of an agent, and of all that it can hand off to or call. */
export interface Roster {
  apiKeys: string[];
  /** The `baseUrl` of each model that was given one, by the model's name. */
  baseUrls: Map<string, string>;
}

// A `handoffs` function may make new agents each time, without end.
const MAX_AGENTS = 1000;

/** Follows handoffs, agents that are tools, and a toolsmith that is a registry. */
export function rosterOf(first: Specialist): Roster {
  const roster: Roster = { apiKeys: [], baseUrls: new Map() };
  const found = new Set([first]);

  for (const each of found) {
    if (each.apiKey) roster.apiKeys.push(each.apiKey);
    if (!(each instanceof AgentCore) || found.size > MAX_AGENTS) continue;

    const { model, tools = [], registry, handoffs = [] } = each.options;
    if (typeof model === 'object' && !('specificationVersion' in model)) {
      roster.baseUrls.set(model.name, model.baseUrl);
    }
    for (const other of [...tools, registry, ...targetsOf(handoffs)].map(Object)) {
      const specialist = other[SPECIALIST] ?? other[BEHIND_TOOL];
      if (specialist) found.add(specialist);
    }
  }
  return roster;
}

function targetsOf(handoffs: readonly unknown[] | (() => readonly unknown[])): unknown[] {
  try {
    return [...(typeof handoffs === 'function' ? handoffs() : handoffs)];
  } catch {
    // The run that needs them fails for it.
    return [];
  }
}
