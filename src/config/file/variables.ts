import { isUnder, type Mistake, type Path } from '../mistakes/mistakes.js';
import { formsAt } from './json-schema.js';

const REFERENCE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-([^{}]*))?\})?/g;
const LONE_REFERENCE = /^\$\{[^{}]+\}$/;
const NUMBER = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const MALFORMED = `write \${NAME} or \${NAME:-default}, or $\${ for a plain \${.`;

/** Expands the variables of one file, and remembers them so that no error shows their values. */
export class Variables {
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

function typed(text: string, path: Path): unknown {
  const types = formsAt(path).map(({ type }) => type);
  const word = text.trim().toLowerCase();
  if (types.includes('boolean') && (word === 'true' || word === 'false')) return word === 'true';

  const wantsNumber = types.includes('number') || types.includes('integer');
  return wantsNumber && NUMBER.test(word) ? Number(word) : text;
}
