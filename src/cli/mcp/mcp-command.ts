import { type Command, InvalidArgumentError } from 'commander';
import {
  addFileFlag,
  addSandboxFlags,
  languageOption,
  OUT_FLAG,
  SHOWS_STACK,
  wholeNumber,
} from '../flags.js';

const MIN_OUTPUT_CHARS = 100;

/** Declares `codewright mcp`. It succeeds or throws. */
export function addMcpCommand(command: Command): void {
  addSandboxFlags(addFileFlag(command), SHOWS_STACK)
    .description('serve a code interpreter, with your tools, to an MCP host on stdio')
    .option('--registry <folder>', 'the saved tools to offer; by default .codewright/tools')
    .option('--no-registry', 'offer no saved tools')
    .addOption(languageOption('what run_code takes'))
    .option(
      '--max-output <characters>',
      "how much of a call's output to return",
      outputSize,
      20_000,
    )
    .option('--out <folder>', OUT_FLAG)
    .action(async (flags) => (await import('./mcp.js')).mcp(flags));
}

function outputSize(text: string): number {
  if (wholeNumber(text) >= MIN_OUTPUT_CHARS) return Number(text);
  throw new InvalidArgumentError(`Give at least ${MIN_OUTPUT_CHARS}.`);
}
