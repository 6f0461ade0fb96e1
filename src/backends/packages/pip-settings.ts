/** Where the user has told pip and uv to look for packages. */
import { readFileSync } from 'node:fs';
import { devNull, homedir } from 'node:os';
import { join } from 'node:path';

/** The settings of pip that say where packages come from. */
export type PipSettings = ReturnType<typeof readPipSettings>;

/** The variables that tell uv where packages come from. */
export const UV_INDEX_VARIABLES = [
  'UV_DEFAULT_INDEX',
  'UV_INDEX',
  'UV_INDEX_URL',
  'UV_EXTRA_INDEX_URL',
  'UV_FIND_LINKS',
];

// A password may be unescaped and hold anything, but an `@` in a path is no sign of one.
const CREDENTIALS = /:\/\/(?:[^\s/:]*:(?!\d+\/).*?@)?(?:[^\s/]*@)?/g;

/** Reads pip's variables and files, without pip. `prefix` is a Python's, such as a venv's folder. */
export function readPipSettings(prefix?: string) {
  const fromFiles = new Map(configFiles(prefix).flatMap((path) => [...parseIni(textOf(path))]));
  const setting = (name: string) =>
    process.env[`PIP_${name.toUpperCase().replaceAll('-', '_')}`] ||
    fromFiles.get(`install.${name}`) ||
    fromFiles.get(`global.${name}`) ||
    undefined;
  const list = (name: string) => setting(name)?.match(/\S+/g) ?? [];

  return {
    indexUrl: setting('index-url'),
    extraIndexUrls: list('extra-index-url'),
    findLinks: list('find-links'),
    noIndex: /^(?:1|y|yes|t|true|on)$/i.test(setting('no-index') ?? ''),
    cert: setting('cert'),
  };
}

/** The indexes that these settings name, the main one first. */
export function indexUrlsOf({ indexUrl, extraIndexUrls, noIndex }: PipSettings): string[] {
  return noIndex ? [] : [indexUrl ?? 'https://pypi.org/simple/', ...extraIndexUrls];
}

/** The values of an INI file, by `section.key`. An indented line continues the value above. */
export function parseIni(text: string): Map<string, string> {
  const values = new Map<string, string>();
  let section = '';
  let last: { key: string; indent: number } | undefined;

  for (const line of text.split(/\r?\n/).filter((each) => /^\s*[^\s#;]/.test(each))) {
    const indent = line.search(/\S/);
    const [, header, name, value = ''] = /^(?:\[(.+)\]|([^=:]+)[=:](.*))/.exec(line.trim()) ?? [];

    if (last && indent > last.indent) {
      values.set(last.key, `${values.get(last.key)}\n${line.trim()}`.trim());
    } else if (header) {
      section = header;
      last = undefined;
    } else if (name) {
      last = { key: `${section}.${name.trim().toLowerCase().replaceAll('_', '-')}`, indent };
      values.set(last.key, value.trim());
    }
  }
  return values;
}

/** In the order that pip reads them: a later file overrides an earlier one. */
function configFiles(prefix: string | undefined): string[] {
  const { PIP_CONFIG_FILE } = process.env;
  if (PIP_CONFIG_FILE === devNull) return [];

  const { system, user } = configFolders();
  const name = process.platform === 'win32' ? 'pip.ini' : 'pip.conf';
  const folders = [...system, ...(PIP_CONFIG_FILE ? [] : user), ...(prefix ? [prefix] : [])];
  const files = folders.map((folder) => join(folder, name));
  return PIP_CONFIG_FILE ? [...files, PIP_CONFIG_FILE] : files;
}

function configFolders(): { system: string[]; user: string[] } {
  const { XDG_CONFIG_DIRS, XDG_CONFIG_HOME, ProgramData, APPDATA } = process.env;
  const home = homedir();
  const pipIn = (...parents: string[]) => parents.map((parent) => join(parent, 'pip'));
  const user = [join(home, '.pip'), ...pipIn(XDG_CONFIG_HOME || join(home, '.config'))];

  switch (process.platform) {
    case 'win32':
      return {
        system: pipIn(ProgramData || 'C:\\ProgramData'),
        user: pipIn(home, APPDATA || home),
      };
    case 'darwin': {
      const support = '/Library/Application Support';
      return { system: pipIn(support), user: [...user, ...pipIn(join(home, support))] };
    }
    default:
      return { system: [...pipIn(...(XDG_CONFIG_DIRS || '/etc/xdg').split(':')), '/etc'], user };
  }
}

function textOf(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}

/** Takes the user name and password out of each URL in a text. */
export function withoutCredentials(text: string): string {
  return text.replace(CREDENTIALS, '://');
}
