import { isPythonTool } from '../../tools/python-tool.js';
import type { Tool } from '../../tools/tool.js';
import { openRegistry, type Registry } from '../../toolsmith/registry/registry.js';
import { Toolsmith, type ToolsmithOptions } from '../../toolsmith/toolsmith.js';
import type { Config } from '../config.js';
import { requireKey } from '../mistakes/origins.js';
import { registryFolder } from '../registry-folder.js';
import { loadToolModules } from '../tool-modules.js';
import { chooseModel } from './choose-model.js';
import type { TeamOverrides } from './team.js';

/** A config's toolsmith. Without `usesModel`, a missing key for its model is no error. */
export async function buildToolsmith(
  config: Config,
  overrides: Omit<TeamOverrides, 'sandbox'> & Pick<ToolsmithOptions, 'sandbox' | 'needsApproval'>,
  { usesModel = true } = {},
): Promise<{ toolsmith: Toolsmith; registry: Registry; hostTools: Tool[] }> {
  const { registry: _, model: own, tools: modules, ...plain } = config.toolsmith ?? {};
  const { sandbox, onApproval, onProgress, needsApproval = plain.needsApproval } = overrides;

  const found = overrides.tools?.filter((each): each is Tool => !isPythonTool(each)) ?? [];
  found.push(...(await loadToolModules(config, ['toolsmith'], modules)));
  const hostTools = [...new Set(found)];
  const { model, paths } = chooseModel(config, { place: ['toolsmith'], own }, overrides.model);
  if (usesModel) for (const path of paths) requireKey(config, path);

  const registry = await openRegistry(registryFolder(config, overrides.registry));
  const tools = hostTools.length > 0 ? hostTools : undefined;
  const options = {
    ...plain,
    registry,
    model,
    sandbox,
    tools,
    needsApproval,
    onApproval,
    onProgress,
  };
  return { toolsmith: new Toolsmith(options), registry, hostTools };
}
