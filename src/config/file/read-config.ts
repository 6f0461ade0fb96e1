import { dirname, resolve } from 'node:path';
import type { Config } from '../config.js';
import {
  invalidConfig,
  isUnder,
  listMistakes,
  type Mistake,
  type Path,
  sentenceOf,
} from '../mistakes/mistakes.js';
import { setOrigin } from '../mistakes/origins.js';
import { referenceMistakes } from '../mistakes/reference-mistakes.js';
import { hasConfigShape } from '../mistakes/shape-mistakes.js';
import { loadEnvFile, readSettingsText } from './files.js';
import { parseYaml } from './parse-yaml.js';
import { resolvePaths } from './resolve-paths.js';
import { Variables } from './variables.js';

/**
 * Reads a config file and the `.env` beside it. Its error lists every mistake, each by line. An
 * unset variable where a key may go is left for `openTeam`, which knows what is used.
 */
export async function readConfig(path: string): Promise<Config> {
  const text = await readSettingsText(path);
  const folder = dirname(resolve(path));
  await loadEnvFile(folder);

  const variables = new Variables();
  const parsed = parseYaml(text, (value, at) => variables.expand(value, at));
  if (!('data' in parsed)) throw invalidConfig(listMistakes(path, text, parsed.mistakes));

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
  if (!hasShape || mistakes.length > unsetKeys.length) {
    throw invalidConfig(listMistakes(path, text, mistakes));
  }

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
