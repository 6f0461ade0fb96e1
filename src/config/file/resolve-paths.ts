import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseSource } from '../../models/embedded/model-source.js';
import type { Config, ModelConfig, SharedConfig } from '../config.js';
import { isInDocker, placeOf, sandboxOf } from '../merge-sandbox.js';

/** Makes a config's paths on the host absolute, in place. */
export function resolvePaths(config: Config, folder: string): void {
  const { models = {}, agents = {}, mcpServers = {}, toolsmith } = config;
  const absolute = (path: string) =>
    resolve(folder, path.startsWith('~/') ? join(homedir(), path.slice(2)) : path);

  function resolveModel(model: ModelConfig): ModelConfig {
    if (typeof model !== 'string' || !/^local\/./.test(model)) return model;
    const source = parseSource(model.slice('local/'.length), folder);
    return 'path' in source ? `local/${source.path}` : model;
  }

  function resolveShared(level: SharedConfig): void {
    const { model, sandbox } = level;
    const isName = typeof model === 'string' && Object.hasOwn(models, model);
    if (model && !isName) level.model = resolveModel(model);
    if (!sandbox) return;

    const place = placeOf(sandboxOf(config, level));
    const { python, workDir } = sandbox;
    sandbox.mounts &&= sandbox.mounts.map((mount) =>
      typeof mount === 'string' ? absolute(mount) : { ...mount, source: absolute(mount.source) },
    );
    if (workDir && place !== 'container') sandbox.workDir = absolute(workDir);
    // A bare name is a command, unless it is an environment beside the file.
    if (python && !isInDocker(place) && (/[\\/]/.test(python) || existsSync(absolute(python)))) {
      sandbox.python = absolute(python);
    }
  }

  for (const [name, model] of Object.entries(models)) models[name] = resolveModel(model);
  resolveShared(config);
  for (const server of Object.values(mcpServers)) {
    if (server.command === undefined) continue;
    server.cwd = absolute(server.cwd ?? '.');
    if (/[\\/]/.test(server.command)) server.command = absolute(server.command);
  }
  if (toolsmith?.registry) toolsmith.registry = absolute(toolsmith.registry);
  for (const agent of [...Object.values(agents), toolsmith ?? {}]) {
    resolveShared(agent);
    agent.tools &&= agent.tools.map((each) =>
      typeof each === 'string' ? absolute(each) : { ...each, module: absolute(each.module) },
    );
  }
}
