import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, posix, resolve } from 'node:path';
import {
  CompilerState,
  Extractor,
  ExtractorConfig,
  ExtractorLogLevel,
} from '@microsoft/api-extractor';

/**
 * A report on each entry point, by the name of its file. It has what is exported and, without
 * `export`, every type that this leads to. What the main report has, the others leave out.
 * @returns {[string, string][]}
 */
export function typeReports() {
  /** @type {{ name: string, exports: Record<string, { types?: string }> }} */
  const { name: own, exports } = JSON.parse(readFileSync('package.json', 'utf8'));
  const entries = Object.entries(exports).flatMap(([path, { types }]) =>
    types ? { name: posix.join(own, path), file: resolve(types) } : [],
  );
  const files = entries.map(({ file }) => file);
  const declarations = declarationsIn(files);
  const keyOf = keysUnder(readFileSync(files[0] ?? '', 'utf8'));
  const inMain = new Set(declarations[0]?.map((each) => keyOf(each.replace(/^export /, ''))));

  return entries.map(({ name }, index) => {
    const shown = declarations[index]?.filter((each) => index === 0 || !inMain.has(keyOf(each)));
    const heading = `// ${name}\n// Written by \`npm run api -- --write\`. Only what is marked \`export\` can be imported.`;
    return [`${name.replaceAll('/', '-')}.txt`, `${[heading, ...(shown ?? [])].join('\n\n')}\n`];
  });
}

/**
 * Gives a function that undoes an entry point's `export { A as B }`, since the others say A.
 * @param {string} entry
 * @returns {(declaration: string) => string}
 */
function keysUnder(entry) {
  const renames =
    entry
      .match(/^export .*/gm)
      ?.join('\n')
      .matchAll(/(\w+) as (\w+)/g) ?? [];
  const original = new Map([...renames].map(([, own, exported]) => [exported, own]));
  return (declaration) => declaration.replace(/\w+/g, (word) => original.get(word) ?? word);
}

/** @param {string[]} files */
function declarationsIn(files) {
  const folder = mkdtempSync(join(tmpdir(), 'codewright-api-'));
  /** @type {CompilerState | undefined} */
  let compilerState;
  try {
    return files.map((file) => {
      const config = configFor(file, folder);
      compilerState ??= CompilerState.create(config, { additionalEntryPoints: files });
      /** @type {string[]} */
      const errors = [];
      Extractor.invoke(config, {
        compilerState,
        localBuild: true,
        messageCallback(message) {
          message.handled = true;
          if (message.logLevel === ExtractorLogLevel.Error)
            errors.push(message.formatMessageWithLocation(undefined));
        },
      });
      if (errors.length > 0) throw new Error(errors.join('\n'));
      return splitReport(readFileSync(join(folder, 'report.api.md'), 'utf8'));
    });
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** @param {string} file @param {string} folder */
function configFor(file, folder) {
  const compilerOptions = {
    target: 'es2023',
    module: 'nodenext',
    types: ['node'],
    skipLibCheck: true,
  };
  return ExtractorConfig.prepare({
    configObjectFullPath: undefined,
    packageJsonFullPath: resolve('package.json'),
    configObject: {
      projectFolder: resolve('.'),
      mainEntryPointFilePath: file,
      newlineKind: 'lf',
      compiler: { overrideTsconfig: { compilerOptions, files: [file] } },
      messages: { compilerMessageReporting: { default: { logLevel: ExtractorLogLevel.Error } } },
      apiReport: {
        enabled: true,
        includeForgottenExports: true,
        reportFileName: 'report',
        reportFolder: folder,
        reportTempFolder: join(folder, 'temporary'),
      },
    },
  });
}

/**
 * The imports and declarations in API Extractor's report, without its remarks on them. Throws if
 * an export has no doc comment.
 * @param {string} report
 */
function splitReport(report) {
  const code = report.slice(report.indexOf('```ts') + '```ts'.length, report.lastIndexOf('```'));
  const bare = code.match(/(?<=^\/\/ @public \(undocumented\)\n)export .*/gm);
  if (bare) throw new Error(`Give each of these exports a doc comment:\n${bare.join('\n')}`);

  const declarations = code.split(/^(?=\/\/ @public)/m);
  return declarations.map((each) => each.replace(/^ *\/\/.*\n/gm, '').trim()).filter(Boolean);
}
