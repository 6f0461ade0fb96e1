import type { Sandbox } from '../../backends/sandbox.js';
import { analyse, type Facts, type FunctionFacts } from './facts.js';
import type { ValidatorFinding, ValidatorRule, ValidatorSettings } from './options.js';

/** All the findings, by line, and what was learnt on the way if the code parses. */
export interface Validation {
  findings: ValidatorFinding[];
  facts?: Facts;
  /** The tool's own function. */
  entry?: FunctionFacts;
}

/** The most that a tool's code may be. */
const MAX_CODE_CHARS = 100_000;

// Those that lead to another object's insides. `__init__`, `__name__` and operators do not.
const INTROSPECTIVE =
  /^__(bases?|builtins|class|closure|code|delattr|dict|func|getattr|getattribute|globals|import|loader|mro|reduce|reduce_ex|self|setattr|spec|subclasses|traceback|wrapped)__$/;

// Other ways to what a builtin does. They are forbidden if it is.
const STAND_INS = new Map([
  ['io.open', 'open'],
  ['io.open_code', 'open'],
  ['io.FileIO', 'open'],
  ['codecs.open', 'open'],
  ['importlib.import_module', '__import__'],
  ['importlib.__import__', '__import__'],
  ['pkgutil.resolve_name', '__import__'],
]);

// Modules that others import, and so pass on: `pathlib.os`, `random._os`.
const PASSED_ON = /\._?(os|sys|subprocess|socket|pickle|shelve)(?=\.|$)/;

const error = (rule: string, line: number, message: string): ValidatorFinding => ({
  rule,
  severity: 'error',
  line,
  message,
});

/**
 * Checks code without running it. With no `name`, the tool is the last public function that no
 * other uses.
 */
export async function validate(
  sandbox: Sandbox,
  { code, name }: { code: string; name?: string | undefined },
  settings: ValidatorSettings,
): Promise<Validation> {
  if (code.length > MAX_CODE_CHARS) {
    return {
      findings: [error('size', 1, `A tool may have ${MAX_CODE_CHARS} characters. Split it.`)],
    };
  }
  const facts = await analyse(sandbox, code);
  if ('syntaxError' in facts) {
    return { findings: [error('syntax', facts.line, `Syntax error: ${facts.syntaxError}.`)] };
  }

  const entry = facts.functions.findLast((each) => each.name === (name || facts.toolName));
  const findings = [
    ...checkReach(facts, settings),
    ...checkFunction(entry, name, settings),
    ...facts.endlessLoops.map(
      (line): ValidatorFinding => ({
        ...error(
          'endless-loop',
          line,
          'This loop has no break, return or raise, so it may never end.',
        ),
        severity: 'warning',
      }),
    ),
    ...(settings.rules ?? []).flatMap((rule) => applyRule(rule, facts, code)),
  ];
  const distinct = new Map(findings.map((finding) => [JSON.stringify(finding), finding]));
  return { findings: [...distinct.values()].sort((a, b) => a.line - b.line), facts, entry };
}

/**
 * What a case's script may not do, as a tool may not. One that does not parse fails when it is run.
 */
export async function validateScript(
  sandbox: Sandbox,
  script: string,
  settings: ValidatorSettings,
): Promise<ValidatorFinding[]> {
  const facts = await analyse(sandbox, script);
  return 'syntaxError' in facts ? [] : checkReach(facts, settings);
}

function checkReach(facts: Facts, settings: ValidatorSettings): ValidatorFinding[] {
  return [
    ...checkImports(facts.imports, settings),
    ...checkImports(passedOn(facts, settings), settings),
    ...checkCalls(facts, settings),
    ...checkIntrospection(facts, settings),
  ];
}

/** The modules that are reached through an import that is itself allowed. */
function passedOn({ imports, references }: Facts, settings: ValidatorSettings): Facts['imports'] {
  const direct = imports.map(({ name }) => name).filter((name) => !PASSED_ON.test(name));
  const uses = references.filter(({ name }) => covering(direct, name));
  return [...imports, ...uses].flatMap((each) => {
    const name = PASSED_ON.exec(each.name)?.[1];
    return name && checkImports([each], settings).length === 0 ? { name, line: each.line } : [];
  });
}

function covering(names: readonly string[], path: string): string | undefined {
  return names.find((name) => `${path}.`.startsWith(`${name}.`));
}

function checkImports(
  imports: Facts['imports'],
  { allowedImports, blockedImports }: ValidatorSettings,
) {
  return imports.flatMap(({ name, line }) => {
    if (name.startsWith('.')) {
      return error('import', line, 'A tool is one file, so it has no relative imports.');
    }
    if (allowedImports) {
      if (covering(['__future__', ...allowedImports], name)) return [];
      return error(
        'import',
        line,
        `Importing ${name} is not allowed. Allowed: ${allowedImports.join(', ') || 'none'}.`,
      );
    }
    const blocked = covering(blockedImports, name);
    return blocked
      ? error('import', line, `Importing ${blocked} is not allowed. Do without it.`)
      : [];
  });
}

/** Naming one is enough, as in `map(eval, texts)`. */
function checkCalls({ references }: Facts, { forbiddenCalls }: ValidatorSettings) {
  return references
    .filter(({ name }) =>
      forbiddenCalls.some((each) => each === name || each === STAND_INS.get(name)),
    )
    .map(({ name, line }) =>
      error('forbidden-call', line, `Using ${name} is not allowed. Do without it.`),
    );
}

function checkIntrospection(
  { attributes, references }: Facts,
  { forbiddenCalls }: ValidatorSettings,
) {
  const bare = references.filter(({ name }) => !forbiddenCalls.includes(name));
  return [...attributes, ...bare]
    .filter(({ name }) => INTROSPECTIVE.test(name))
    .map(({ name, line }) =>
      error('introspection', line, `Using ${name} is not allowed. Do without it.`),
    );
}

function checkFunction(
  entry: FunctionFacts | undefined,
  wanted: string | undefined,
  settings: ValidatorSettings,
) {
  if (!entry) {
    return [
      error(
        'function',
        1,
        `Define a function${wanted ? ` named ${wanted}` : ''} at the top level.`,
      ),
    ];
  }
  const { name, line, parameters } = entry;
  const unhinted = settings.typeHints ? parameters.filter(({ hasHint }) => !hasHint) : [];
  return [
    entry.isAsync && error('function', line, `${name} must be a plain def, not an async one.`),
    !entry.takesOnlyNames &&
      error('function', line, `${name} must take named parameters, with no *args, **kwargs or /.`),
    entry.hidesBuiltin &&
      error('function', line, `${name} would hide a builtin. Give it another name.`),
    ...unhinted.map((each) =>
      error('type-hints', each.line, `The parameter ${each.name} needs a type hint.`),
    ),
    settings.typeHints &&
      !entry.hasReturnHint &&
      error('type-hints', line, `${name} needs a type hint for what it returns.`),
    settings.docstring &&
      !entry.docstring.trim() &&
      error('docstring', line, `${name} needs a docstring that says what it does.`),
  ].filter((finding) => finding !== false);
}

function applyRule(rule: ValidatorRule, facts: Facts, code: string): ValidatorFinding[] {
  const { name, severity = 'error' } = rule;
  const { bareCode, imports, references, functions } = facts;
  const found =
    'check' in rule
      ? rule.check({ code, bareCode, imports, references, functions })
      : bareCode
          .split('\n')
          .flatMap((text, index) =>
            text.search(rule.pattern) < 0 ? [] : [{ line: index + 1, message: rule.message }],
          );
  return found.map(({ line, message }) => ({ rule: name, severity, line, message }));
}
