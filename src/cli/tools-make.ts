/** The subcommands of `codewright tools` that need a sandbox: create, add, test and run. */

import { parse } from 'yaml';
import type { SandboxOptions } from '../backends/options.js';
import { createSandbox } from '../backends/sandbox.js';
import { buildToolsmith } from '../config/team.js';
import { CodewrightError, type ErrorCode, messageOf } from '../core/errors.js';
import { parseOptions } from '../core/options.js';
import { printable } from '../core/text.js';
import { isRecord } from '../core/values.js';
import { type Called, callTool } from '../toolsmith/call-tool.js';
import { summarise, type ToolReport } from '../toolsmith/pipeline.js';
import { describeCase } from '../toolsmith/tester/run-tests.js';
import { type TestCase, testCases } from '../toolsmith/tester/test-case.js';
import { Exit, failedWith, interruptible, UsageError } from './exit.js';
import { readSourceText } from './files.js';
import { type AgentFlags, modelOf } from './flags.js';
import { loadConfig, loadTools, sandboxUnder } from './settings.js';
import { printAnswer, printJson } from './terminal/print-result.js';
import { TeamView } from './terminal/run-view.js';
import { approvalPrompt, Screen } from './terminal/screen.js';
import { splitVersion } from './tools-browse.js';

/** The flags of those subcommands. */
export interface MakeFlags extends AgentFlags {
  name?: string;
  tests?: string;
  replaceTests?: boolean;
  predefined?: boolean;
}

/** The toolsmith of the flags and the config, with what it was made from. */
type OpenToolsmith = Awaited<ReturnType<typeof buildToolsmith>> & {
  sandbox: SandboxOptions;
  screen: Screen;
  signal: AbortSignal;
};

/** Has the model write a tool. */
export async function createTool(request: string, flags: MakeFlags): Promise<number> {
  const tests = await readCases(flags.tests);
  return withToolsmith(flags, { usesModel: true }, async ({ toolsmith, screen, signal }) => {
    const view = new TeamView(screen, Boolean(flags.verbose));
    const { name, replaceTests } = flags;
    const report = await toolsmith.create(request, {
      name,
      tests,
      replaceTests,
      signal,
      onEvent: (event) => view.show(event),
    });
    screen.clearStatus();
    const isGood = report.status === 'registered';
    if (flags.json) printJson(report);
    else process[isGood ? 'stdout' : 'stderr'].write(`${printable(summarise(report))}\n`);
    return isGood ? Exit.done : Exit.failed;
  });
}

/** Registers a file of Python. */
export async function addTool(path: string, flags: MakeFlags): Promise<number> {
  const [code, tests] = [
    await readSourceText(path, { isPython: true }),
    await readCases(flags.tests),
  ];
  const { name, replaceTests, predefined } = flags;
  return withToolsmith(flags, { usesModel: false }, async ({ toolsmith, signal }) =>
    printReport(
      await toolsmith.submit({ code, name, tests, replaceTests, predefined, signal }),
      path,
      flags,
    ),
  );
}

/** Checks a registered version again. */
export function testTool(given: string, flags: MakeFlags): Promise<number> {
  const { name, version } = splitVersion(given);
  return withToolsmith(flags, { usesModel: false }, async ({ toolsmith, signal }) =>
    printReport(await toolsmith.test(name, { version, signal }), 'tool.py', flags),
  );
}

/** Calls a tool, with the real host tools behind it. */
export function runTool(
  given: string,
  text: string | undefined,
  flags: MakeFlags,
): Promise<number> {
  const { name, version } = splitVersion(given);
  const input = parseData(text ?? '{}', 'The input', 'invalid-option');
  if (!isRecord(input)) throw new UsageError(`Give the arguments by name, such as '{"n": 4}'.`);

  return withToolsmith(flags, { usesModel: false }, async (opened) => {
    const { registry, hostTools, screen, signal } = opened;
    const tools = [...hostTools, await registry.load(name, { version })];
    const onOutput = ({ text }: { text: string }) => process.stderr.write(printable(text));
    const sandbox = await createSandbox({ ...opened.sandbox, signal });
    const called = await sandbox
      .open({ tools, onApproval: approvalPrompt(screen), signal })
      .then((kernel) => callTool(kernel, { name, input }, { signal, onOutput }))
      .finally(() => sandbox.close());
    signal.throwIfAborted();
    return printCall(called, flags);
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

async function withToolsmith(
  flags: MakeFlags,
  needs: { usesModel: boolean },
  work: (opened: OpenToolsmith) => Promise<number>,
) {
  const screen = new Screen();
  const config = await loadConfig(flags);
  const overrides = {
    model: modelOf(flags),
    sandbox: sandboxUnder(config, flags),
    tools: await loadTools(flags.tools),
    registry: flags.registry,
    onApproval: approvalPrompt(screen),
    onProgress: screen.onProgress,
    // A person who hands in a file has approved of it.
    needsApproval: needs.usesModel ? undefined : false,
  };
  const built = await buildToolsmith(config, overrides, needs);
  try {
    return await interruptible((signal) =>
      work({ ...built, sandbox: overrides.sandbox, screen, signal }),
    );
  } finally {
    screen.stopAsking();
    screen.clearStatus();
    await built.toolsmith.close();
  }
}

async function readCases(path: string | undefined): Promise<TestCase[]> {
  if (path === undefined) return [];
  const cases = parseData(await readSourceText(path), path, 'invalid-file');
  return parseOptions(testCases, cases, path, 'invalid-file');
}

function printReport(report: ToolReport, file: string, { json, verbose }: MakeFlags): number {
  const { status, name = '', version, errors, warnings, tests } = report;
  const isGood = status === 'registered' || status === 'passed';
  if (json) {
    printJson(report);
    return isGood ? Exit.done : Exit.failed;
  }

  const at = (line: number | undefined) => (line ? `${file}:${line}: ` : '');
  const lines = [
    ...warnings.map(({ line, rule, message }) => `! ${at(line)}${message} (${rule})`),
    ...tests
      .filter(({ passed }) => passed && verbose)
      .map((each) => `✓ ${describeCase(name, each)} in ${each.durationMs} ms`),
    ...errors.map(({ line, rule, message }) => `✗ ${at(line)}${message} (${rule})`),
  ];
  for (const line of lines) process.stderr.write(`${printable(line)}\n`);
  if (!isGood) return Exit.failed;

  const passed = `Version ${version} of ${name} passes all of its ${tests.length} case${tests.length === 1 ? '' : 's'}.`;
  process.stdout.write(`${status === 'passed' ? passed : summarise(report)}\n`);
  return Exit.done;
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
