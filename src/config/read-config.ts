/** From a file to a checked config, with its variables expanded and its paths absolute. */
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { parseSource } from '../models/embedded/model-source.js';
import { formsAt, hasConfigShape, referenceMistakes } from './check-config.js';
import type { Config, ModelConfig, SharedConfig } from './config.js';
import { loadEnvFile, readSettingsText } from './files.js';
import { isInDocker, placeOf, sandboxOf } from './merge-sandbox.js';
import {
  invalidConfig,
  isUnder,
  listMistakes,
  type Mistake,
  type Path,
  sentenceOf,
  setOrigin,
  type TextMistake,
} from './mistakes.js';
import { parseYaml } from './parse-yaml.js';

const REFERENCE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-([^{}]*))?\})?/g;
const LONE_REFERENCE = /^\$\{[^{}]+\}$/;
const NUMBER = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const MALFORMED = `write \${NAME} or \${NAME:-default}, or $\${ for a plain \${.`;

/**
 * Reads a config file and the `.env` beside it. Its error lists every mistake, each by line. An
 * unset variable where a key may go is left for `openTeam`, which knows what is used.
 */
export async function readConfig(path: string): Promise<Config> {
  const text = await readSettingsText(path);
  const folder = dirname(resolve(path));
  await loadEnvFile(folder);

  const variables = new Variables();
  const refusal = (mistakes: TextMistake[]) => invalidConfig(listMistakes(path, text, mistakes));
  const parsed = parseYaml(text, { readText: (value, at) => variables.expand(value, at), refusal });

  const data = parsed.data ?? {};
  const found = referenceMistakes(data, (at) => variables.templateAt(at));
  const hasShape = hasConfigShape(data, found);

  const place = (mistake: Mistake) => ({
    offset: parsed.offsetOf(mistake),
    message: sentenceOf(mistake),
  });
  // A value that could not be read or expanded is wrong in other ways only because of that.
  const isEcho = (mistake: Mistake) =>
    parsed.mistakes.some(({ offset }) => offset === parsed.offsetOf(mistake)) ||
    (!mistake.inKey && variables.mistakes.some((cause) => isUnder(mistake.path, cause.path)));
  const own = [...variables.mistakes, ...found.filter((mistake) => !isEcho(mistake))];
  const mistakes = [...parsed.mistakes, ...own.map(place)];
  const unsetKeys = variables.mistakes.filter((mistake) => mayHoldKey(mistake.path));
  if (!hasShape || mistakes.length > unsetKeys.length) throw refusal(mistakes);

  resolvePaths(data, folder);
  setOrigin(data, {
    unsetKeys,
    describe(mistake, related) {
      const message = variables.conceal(mistake.message, related);
      return listMistakes(path, text, [place({ ...mistake, message })]);
    },
  });
  return data;
}

function mayHoldKey(path: Path): boolean {
  const [top, , field] = path;
  if (top === 'mcpServers') return field === 'env' || field === 'headers' || field === 'args';
  return path.at(-1) === 'apiKey';
}

/** Expands the variables of one file, and remembers them so that no error shows their values. */
class Variables {
  readonly mistakes: Mistake[] = [];
  readonly #used: { path: Path; name: string; value: string; template: string }[] = [];

  /** The value of a string in the file. A variable's own value is never expanded or parsed. */
  expand(template: string, path: Path): unknown {
    const text = template.replace(REFERENCE, (match, name?: string, fallback?: string) => {
      if (match === '$${') return '${';

      const value = name && Object.hasOwn(process.env, name) ? process.env[name] : undefined;
      if (name && value) {
        this.#used.push({ path, name, value, template });
        return value;
      }
      if (fallback === undefined && value === undefined) {
        const unset = `${name} is not set. Set it, put it in .env, or write \${${name}:-default}.`;
        this.mistakes.push({ path, message: name ? unset : MALFORMED });
      }
      return fallback ?? '';
    });
    return LONE_REFERENCE.test(template) ? typed(text, path) : text;
  }

  /** The string at `path` as the file has it, if a variable went into it. */
  templateAt(path: Path): string | undefined {
    return this.#used.find((use) => isUnder(use.path, path))?.template;
  }

  /** Puts back the name of each variable whose value a message about `paths` holds. */
  conceal(message: string, paths: readonly Path[]): string {
    const uses = this.#used.filter((use) => paths.some((path) => isUnder(use.path, path)));
    let concealed = message;
    for (const { name, value } of uses.sort((a, b) => b.value.length - a.value.length)) {
      // A relative path is shown resolved, without its leading dots.
      const shown = value.replace(/^(\.\.?\/|~\/)+(?=.)/, '').replace(/\W/g, '\\$&');
      const pattern = value.length < 8 ? `(?<!\\w)${shown}(?!\\w)` : shown;
      concealed = concealed.replace(new RegExp(pattern, 'g'), () => `\${${name}}`);
    }
    return concealed;
  }
}

/** A lone variable stands for a number or a boolean where the schema wants one. */
function typed(text: string, path: Path): unknown {
  const types = formsAt(path).map(({ type }) => type);
  const word = text.trim().toLowerCase();
  if (types.includes('boolean') && (word === 'true' || word === 'false')) return word === 'true';

  const wantsNumber = types.includes('number') || types.includes('integer');
  return wantsNumber && NUMBER.test(word) ? Number(word) : text;
}

/** Makes a config's paths on the host absolute, in place. */
function resolvePaths(config: Config, folder: string): void {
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
    const { python, workDir, workspace } = sandbox;
    if (typeof workspace === 'string') sandbox.workspace = absolute(workspace);
    else if (workspace) workspace.path = absolute(workspace.path);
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
  for (const agent of Object.values(agents)) agent.skills &&= agent.skills.map(absolute);
  if (toolsmith?.registry) toolsmith.registry = absolute(toolsmith.registry);
  for (const agent of [...Object.values(agents), toolsmith ?? {}]) {
    resolveShared(agent);
    agent.tools &&= agent.tools.map((each) =>
      typeof each === 'string' ? absolute(each) : { ...each, module: absolute(each.module) },
    );
  }
}
