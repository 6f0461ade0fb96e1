import type { ToolMaking } from '../options.js';
import { analyse, type Facts, type FunctionFacts } from './facts.js';
import type { ValidatorFinding, ValidatorRule, ValidatorSettings } from './options.js';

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

const ENDLESS = 'This loop has no break, return or raise, so it may never end.';

/** Adds a finding, which is an error by default. */
type Report = (rule: string, line: number, message: string, severity?: 'error' | 'warning') => void;

/**
 * Checks code without running it. `entry` is the tool's own function: with no `name`, the last
 * public one that no other uses.
 */
export async function validate(
  { sandbox, validator: settings }: ToolMaking,
  code: string,
  name: string | undefined,
): Promise<{ findings: ValidatorFinding[]; facts?: Facts; entry?: FunctionFacts }> {
  const { findings, report } = collector();
  if (code.length > MAX_CODE_CHARS) {
    report('size', 1, `A tool may have ${MAX_CODE_CHARS} characters. Split it.`);
    return { findings };
  }
  const facts = await analyse(await sandbox(), code);
  if ('syntaxError' in facts) {
    report('syntax', facts.line, `Syntax error: ${facts.syntaxError}.`);
    return { findings };
  }

  checkReach(facts, settings, report);
  const entry = facts.functions.findLast((each) => each.name === (name || facts.toolName));
  if (entry) checkFunction(entry, settings, report);
  else report('function', 1, `Define a function${name ? ` named ${name}` : ''} at the top level.`);
  for (const line of facts.endlessLoops) report('endless-loop', line, ENDLESS, 'warning');
  for (const rule of settings.rules ?? []) applyRule(rule, facts, code, report);

  const distinct = new Map(findings.map((finding) => [JSON.stringify(finding), finding]));
  return { findings: [...distinct.values()].sort((a, b) => a.line - b.line), facts, entry };
}

/** A case's script may reach only what a tool may. One that does not parse fails when it is run. */
export async function validateScript({ sandbox, validator }: ToolMaking, script: string) {
  const { findings, report } = collector();
  const facts = await analyse(await sandbox(), script);
  if (!('syntaxError' in facts)) checkReach(facts, validator, report);
  return findings;
}

function collector() {
  const findings: ValidatorFinding[] = [];
  const report: Report = (rule, line, message, severity = 'error') =>
    findings.push({ rule, severity, line, message });
  return { findings, report };
}

function checkReach(facts: Facts, settings: ValidatorSettings, report: Report): void {
  const { forbiddenCalls } = settings;
  const refusal = (name: string) => `Using ${name} is not allowed. Do without it.`;

  for (const { name, line } of [...facts.imports, ...passedOn(facts, settings)]) {
    const problem = problemWithImport(name, settings);
    if (problem) report('import', line, problem);
  }
  // Naming one is enough, as in `map(eval, texts)`.
  for (const { name, line } of facts.references) {
    const isForbidden = forbiddenCalls.some(
      (each) => each === name || each === STAND_INS.get(name),
    );
    if (isForbidden) report('forbidden-call', line, refusal(name));
  }
  const bare = facts.references.filter(({ name }) => !forbiddenCalls.includes(name));
  for (const { name, line } of [...facts.attributes, ...bare]) {
    if (INTROSPECTIVE.test(name)) report('introspection', line, refusal(name));
  }
}

/** The modules that are reached through an import that is itself allowed. */
function passedOn({ imports, references }: Facts, settings: ValidatorSettings): Facts['imports'] {
  const direct = imports.map(({ name }) => name).filter((name) => !PASSED_ON.test(name));
  const uses = references.filter(({ name }) => covering(direct, name));
  return [...imports, ...uses].flatMap((each) => {
    const name = PASSED_ON.exec(each.name)?.[1];
    return name && !problemWithImport(each.name, settings) ? { name, line: each.line } : [];
  });
}

function covering(names: readonly string[], path: string): string | undefined {
  return names.find((name) => `${path}.`.startsWith(`${name}.`));
}

function problemWithImport(name: string, { allowedImports, blockedImports }: ValidatorSettings) {
  if (name.startsWith('.')) return 'A tool is one file, so it has no relative imports.';
  if (!allowedImports) {
    const blocked = covering(blockedImports, name);
    const advice = blocked === 'os' ? 'For files and paths, use pathlib.' : 'Do without it.';
    return blocked && `Importing ${blocked} is not allowed. ${advice}`;
  }
  if (covering(['__future__', ...allowedImports], name)) return undefined;
  return `Importing ${name} is not allowed. Allowed: ${allowedImports.join(', ') || 'none'}.`;
}

function checkFunction(entry: FunctionFacts, settings: ValidatorSettings, report: Report): void {
  const fault = (rule: string, text: string) => report(rule, entry.line, `${entry.name} ${text}.`);
  if (entry.isAsync) fault('function', 'must be a plain def, not an async one');
  if (!entry.takesOnlyNames) {
    fault('function', 'must take named parameters, with no *args, **kwargs or /');
  }
  if (entry.hidesBuiltin) fault('function', 'would hide a builtin. Give it another name');

  if (settings.typeHints) {
    for (const { name, line, hasHint } of entry.parameters) {
      if (!hasHint) report('type-hints', line, `The parameter ${name} needs a type hint.`);
    }
    if (!entry.hasReturnHint) fault('type-hints', 'needs a type hint for what it returns');
  }
  if (settings.docstring && !entry.docstring.trim()) {
    fault('docstring', 'needs a docstring that says what it does');
  }
}

function applyRule(rule: ValidatorRule, facts: Facts, code: string, report: Report): void {
  const { bareCode, imports, references, functions } = facts;
  if ('check' in rule) {
    const found = rule.check({ code, bareCode, imports, references, functions });
    for (const { line, message } of found) report(rule.name, line, message, rule.severity);
    return;
  }
  for (const [index, text] of bareCode.split('\n').entries()) {
    if (text.search(rule.pattern) >= 0) report(rule.name, index + 1, rule.message, rule.severity);
  }
}
