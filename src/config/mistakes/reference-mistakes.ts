import { suggest } from '../../core/options.js';
import { isRecord } from '../../core/values.js';
import { PROVIDER_NAMES } from '../../models/providers.js';
import { type Mistake, type Path, quoteName } from './mistakes.js';

const PREFIXES = [...PROVIDER_NAMES, 'local'];

const fieldsOf = (value: unknown) => new Map(isRecord(value) ? Object.entries(value) : []);

/**
 * Names that refer to no model, agent or server, and cycles of calls. The data may be of any shape, so that
 * these are reported beside other mistakes. `templateAt` gives what to show in place of a name.
 */
export function referenceMistakes(
  data: unknown,
  templateAt: (path: Path) => string | undefined = () => undefined,
): Mistake[] {
  const top = fieldsOf(data);
  const models = fieldsOf(top.get('models'));
  const agents = fieldsOf(top.get('agents'));
  const servers = [...fieldsOf(top.get('mcpServers')).keys()];
  const mistakes: Mistake[] = [];
  const quote = (name: string, path: Path) => quoteName(templateAt(path) ?? name);

  function checkModel(model: unknown, path: Path, names: string[]): void {
    if (typeof model !== 'string' || model === '' || names.includes(model)) return;
    const advice = adviceOnModel(model, names);
    if (advice) mistakes.push({ path, message: `unknown model ${quote(model, path)}. ${advice}` });
  }

  function linksOf(
    agent: string,
    kind: 'handoffs' | 'calls' | 'mcpServers',
  ): { name: string; path: Path }[] {
    const list = fieldsOf(agents.get(agent)).get(kind);
    return (Array.isArray(list) ? list : [])
      .map((name, index) => ({ name, path: ['agents', agent, kind, index] }))
      .filter(({ name }) => typeof name === 'string' && name !== '');
  }

  const visited = new Set<string>();
  function checkCalls(agent: string, callers: string[]): void {
    if (visited.has(agent)) return;
    visited.add(agent);
    const chain = [...callers, agent];
    for (const { name, path } of linksOf(agent, 'calls')) {
      if (chain.includes(name)) {
        const cycle = [...chain.slice(chain.indexOf(name)), name].join(' → ');
        mistakes.push({ path, message: `calls form a cycle (${cycle}). Only handoffs may.` });
      } else checkCalls(name, chain);
    }
  }

  for (const [name, model] of models) checkModel(model, ['models', name], []);
  checkModel(top.get('model'), ['model'], [...models.keys()]);

  checkModel(
    fieldsOf(top.get('toolsmith')).get('model'),
    ['toolsmith', 'model'],
    [...models.keys()],
  );

  for (const [agent, fields] of agents) {
    checkModel(fieldsOf(fields).get('model'), ['agents', agent, 'model'], [...models.keys()]);
    checkCalls(agent, []);
    for (const { name, path } of linksOf(agent, 'mcpServers')) {
      if (servers.includes(name)) continue;
      const message = `unknown MCP server ${quote(name, path)}. ${suggest(name, servers)}`;
      mistakes.push({ path, message });
    }
    for (const { name, path } of [...linksOf(agent, 'handoffs'), ...linksOf(agent, 'calls')]) {
      if (agents.has(name) || (name === 'toolsmith' && path.includes('handoffs', 2))) continue;
      const advice = suggest(name, [...agents.keys()]);
      mistakes.push({ path, message: `unknown agent ${quote(name, path)}. ${advice}` });
    }
  }
  return mistakes;
}

/** What to write in place of a model string, if it names no provider. */
export function adviceOnModel(model: string, names: readonly string[]): string | undefined {
  const [prefix = '', rest] = model.split('/');
  if (model === 'local' || (PREFIXES.includes(prefix) && rest !== undefined)) return undefined;
  if (rest !== undefined) return `Its provider is not known. ${suggest(prefix, PREFIXES)}`;

  const form = 'A provider goes before its model, as in openai/gpt-4o-mini.';
  return names.length > 0 ? `${suggest(model, names)} ${form}` : form;
}
