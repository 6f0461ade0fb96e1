/** The subcommands of `codewright tools` that need a sandbox: those that make, test or run a tool. */

import { isUtf8 } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import { dirname, resolve } from 'node:path';
import { parse } from 'yaml';
import { createSandbox } from '../backends/sandbox.js';
import { buildToolsmith } from '../config/team.js';
import { decodeText } from '../core/decode-text.js';
import { CodewrightError, type ErrorCode, messageOf } from '../core/errors.js';
import { parseOptions } from '../core/options.js';
import { printable } from '../core/text.js';
import { isRecord } from '../core/values.js';
import { loadFiles, readHostFile } from '../kernel/files.js';
import { type Called, callTool } from '../toolsmith/call-tool.js';
import { MAX_BUNDLE_BYTES, tooLarge } from '../toolsmith/registry/bundle.js';
import { summarise, type ToolReport } from '../toolsmith/report.js';
import { describeCase } from '../toolsmith/tester/run-tests.js';
import { MAX_CASES_BYTES, type TestCase, testCases } from '../toolsmith/tester/test-case.js';
import type { ImproveToolOptions, Toolsmith } from '../toolsmith/toolsmith.js';
import { Exit, failedWith, interruptible, UsageError } from './exit.js';
import { checkOutFolder, readSourceText, saveFiles, statusOfSaving } from './files.js';
import { type AgentFlags, modelOf } from './flags.js';
import type { Session } from './session.js';
import { loadSettings } from './settings.js';
import { print, printAnswer, printJson, say } from './terminal/print-result.js';
import { RunView } from './terminal/run-view.js';
import { approvalPrompt } from './terminal/screen.js';
import { splitVersion } from './tools-browse.js';

/** The flags of those subcommands. */
interface MakeFlags extends AgentFlags {
  name?: string;
  tests?: string;
  replaceTests?: boolean;
  predefined?: boolean;
  keepCases?: boolean;
}

/** Has the model write a tool. */
export async function createTool(session: Session, words: string[], flags: MakeFlags) {
  const { name, replaceTests } = flags;
  const tests = await readCases(flags.tests);
  return withModel(session, flags, (toolsmith, options) =>
    toolsmith.create(words.join(' '), { name, tests, replaceTests, ...options }),
  );
}

/** Has the model write a better version, from a tool's record. */
export function improveTool(session: Session, name: string, flags: MakeFlags) {
  return withModel(session, flags, (toolsmith, options) =>
    toolsmith.improve(name, { keepCases: flags.keepCases, ...options }),
  );
}

async function withModel(
  session: Session,
  flags: MakeFlags,
  work: (toolsmith: Toolsmith, options: ImproveToolOptions) => Promise<ToolReport>,
): Promise<number> {
  const { toolsmith } = await openToolsmith(session, flags, { usesModel: true });
  const { show: onEvent } = new RunView(session.screen, flags.verbose);
  const report = await interruptible((signal) => work(toolsmith, { signal, onEvent }));
  session.screen.clearStatus();

  if (flags.json) printJson(report);
  else (isGood(report) ? print : say)(summarise(report));
  return isGood(report) ? Exit.done : Exit.failed;
}

/** Registers a file of Python. */
export async function addTool(session: Session, path: string, flags: MakeFlags): Promise<number> {
  const { name, replaceTests, predefined } = flags;
  const code = await readSourceText(path, { isPython: true });
  const tests = await readCases(flags.tests);
  const { toolsmith } = await openToolsmith(session, flags);
  const report = await interruptible((signal) =>
    toolsmith.submit({ code, name, tests, replaceTests, predefined, signal }),
  );
  return printReport(report, path, flags);
}

/** Validates, tests and registers the tools in a file that `export` wrote. */
export async function importTools(
  session: Session,
  path: string,
  flags: MakeFlags,
): Promise<number> {
  const text = decodeText(await readHostFile(path, MAX_BUNDLE_BYTES, tooLarge), path);
  const { toolsmith } = await openToolsmith(session, flags);
  const reports = await interruptible((signal) =>
    toolsmith.import(text, { signal, fileName: path }),
  );
  if (flags.json) printJson(reports);
  else if (reports.length === 0) say(`${path} has no tools.`);
  else {
    for (const report of reports) {
      if (!isGood(report)) say(`${report.name} was not imported:`);
      printReport(report, `${report.name}.py`, flags);
    }
  }
  return reports.every(isGood) ? Exit.done : Exit.failed;
}

/** Checks a registered version again. */
export async function testTool(session: Session, given: string, flags: MakeFlags): Promise<number> {
  const { name, version } = splitVersion(given);
  const { toolsmith } = await openToolsmith(session, flags);
  const report = await interruptible((signal) => toolsmith.test(name, { version, signal }));
  return printReport(report, 'tool.py', flags);
}

/** Calls a tool, with the real host tools behind it. */
export async function runTool(session: Session, given: string, text = '{}', flags: MakeFlags) {
  const { name, version } = splitVersion(given);
  const input = parseData(text, 'The input', 'invalid-option');
  if (!isRecord(input)) throw new UsageError(`Give the arguments by name, such as '{"n": 4}'.`);

  await checkOutFolder(flags.out);
  const { registry, hostTools, sandbox: options } = await openToolsmith(session, flags);
  const tools = [...hostTools, await registry.load(name, { version })];
  const onOutput = ({ text }: { text: string }) => process.stderr.write(printable(text));
  return interruptible(async (signal) => {
    const sandbox = session.own(await createSandbox({ ...options, signal }));
    const kernel = await sandbox.open({
      tools,
      onApproval: approvalPrompt(session.screen),
      signal,
    });
    for (const file of await loadFiles(flags.file ?? [], sandbox.limits.diskMb * 2 ** 20)) {
      await kernel.writeFile(file.name, file.data);
    }
    const called = await callTool(kernel, { name, input }, { signal, onOutput });
    signal.throwIfAborted();
    const made = called.cell.files.map(async (file) => ({
      ...file,
      data: await kernel.readFile(file.name),
    }));
    const saved = await saveFiles(await Promise.all(made), flags, randomUUID());
    return printCall(called, flags) || statusOfSaving(saved);
  });
}

function printCall({ cell, outcome }: Called, { json }: MakeFlags): number {
  if (outcome && 'returned' in outcome) {
    if (json) printJson({ status: 'ok', value: outcome.returned });
    else printAnswer(outcome.returned);
    return Exit.done;
  }
  const error = outcome ?? cell.error;
  if (json) printJson({ status: 'error', error });
  else process.stderr.write(printable(error?.traceback ?? 'It exited without returning.\n'));
  return failedWith(cell.exitCode);
}

/** The toolsmith of the flags and the config, with what it was made from. */
async function openToolsmith(session: Session, flags: MakeFlags, { usesModel = false } = {}) {
  const { config, sandbox, tools } = await loadSettings(flags);
  const overrides = {
    model: modelOf(flags),
    sandbox,
    tools,
    registry: flags.registry,
    onApproval: approvalPrompt(session.screen),
    onProgress: session.screen.onProgress,
    // A person who hands in a file has approved of it.
    needsApproval: usesModel ? undefined : false,
  };
  const built = await buildToolsmith(config, overrides, { usesModel });
  session.own(built.toolsmith);
  return { ...built, sandbox };
}

async function readCases(path: string | undefined): Promise<TestCase[]> {
  if (path === undefined) return [];
  const cases = parseData(await readSourceText(path), path, 'invalid-file');
  // A file may be given as `{ from: path }`, from the folder that the cases are in.
  const sets = [cases]
    .flat()
    .flatMap((each) => (isRecord(each) ? [each.files, each.expectedFiles] : []));
  for (const files of sets.filter(isRecord)) {
    for (const [name, given] of Object.entries(files)) {
      if (!isRecord(given) || typeof given.from !== 'string') continue;
      const tooBig = () =>
        new UsageError(`${given.from} is too large for a case. Use a sample of it.`);
      const bytes = Buffer.from(
        await readHostFile(resolve(dirname(path), given.from), MAX_CASES_BYTES, tooBig),
      );
      files[name] = isUtf8(bytes) ? bytes.toString() : new Uint8Array(bytes);
    }
  }
  return parseOptions(testCases, cases, path, 'invalid-file');
}

function printReport(report: ToolReport, file: string, { json, verbose }: MakeFlags): number {
  const { status, name = '', version, errors, warnings, tests } = report;
  if (json) {
    printJson(report);
    return isGood(report) ? Exit.done : Exit.failed;
  }

  const at = (line: number | undefined) => (line ? `${file}:${line}: ` : '');
  for (const { line, rule, message } of warnings) say(`! ${at(line)}${message} (${rule})`);
  for (const each of verbose ? tests : []) {
    if (each.passed) say(`✓ ${describeCase(name, each)} in ${each.durationMs} ms`);
  }
  for (const { line, rule, message } of errors) say(`✗ ${at(line)}${message} (${rule})`);
  if (!isGood(report)) return Exit.failed;

  const passed = `Version ${version} of ${name} passes all of its ${tests.length} case${tests.length === 1 ? '' : 's'}.`;
  print(status === 'passed' ? passed : summarise(report));
  return Exit.done;
}

function isGood({ status }: ToolReport): boolean {
  return status === 'registered' || status === 'passed';
}

/** JSON or YAML that a person wrote. Whole numbers stay exact, however large. */
function parseData(text: string, name: string, code: ErrorCode): unknown {
  const exact = (_: unknown, value: unknown) =>
    typeof value === 'bigint' && Number.isSafeInteger(Number(value)) ? Number(value) : value;
  try {
    return parse(text.replace(/\r\n?/g, '\n'), exact, { intAsBigInt: true, logLevel: 'error' });
  } catch (cause) {
    const [problem] = messageOf(cause).split(/:?\n/);
    throw new CodewrightError(code, `${name} is neither JSON nor YAML: ${problem}.`, { cause });
  }
}
