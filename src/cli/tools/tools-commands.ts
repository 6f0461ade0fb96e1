import { type Command, Option } from 'commander';
import { addConfigFlags, addModelFlags, addSandboxFlags, wholeNumber } from '../flags.js';

const JSON_FLAG = ['--json', 'print the result as one line of JSON'] as const;

/** Declares the subcommands of `codewright tools`. */
export function addToolsCommands(tools: Command, setExitCode: (code: number) => void): void {
  const browse = () => import('./tools-browse.js');
  const make = () => import('./tools-make.js');
  const add = (usage: string, description: string, options?: { isDefault: boolean }) =>
    tools
      .command(usage, options)
      .description(description)
      .option('--registry <folder>', 'where the tools are kept; by default .codewright/tools');
  const addMaking = (usage: string, description: string) =>
    addSandboxFlags(add(usage, description))
      .option('--name <name>', "the tool's name; by default its function's")
      .option('--tests <file>', 'a JSON or YAML list of cases that it must pass')
      .option('--replace-tests', "drop the active version's cases")
      .option(...JSON_FLAG);

  addModelFlags(
    addMaking('create <request...>', 'have the model write, test and register a tool'),
  ).action(async (words, flags) =>
    setExitCode(await (await make()).createTool(words.join(' '), flags)),
  );
  addMaking('add <file>', 'validate, test and register a file of Python')
    .option('--predefined', 'protect it from being deleted or replaced')
    .action(async (path, flags) => setExitCode(await (await make()).addTool(path, flags)));
  addSandboxFlags(
    add('test <name[@version]>', 'run its cases again; an edit that passes becomes a new version'),
  )
    .option(...JSON_FLAG)
    .action(async (name, flags) => setExitCode(await (await make()).testTool(name, flags)));
  addSandboxFlags(add('run <name[@version]> [input]', `call it, with arguments such as '{"n": 4}'`))
    .option(...JSON_FLAG)
    .action(async (name, input, flags) =>
      setExitCode(await (await make()).runTool(name, input, flags)),
    );

  addConfigFlags(add('list [words...]', 'list the tools, or search them', { isDefault: true }))
    .addOption(
      new Option('--kind <kind>', 'only these').choices(['all', 'generated', 'predefined']),
    )
    .option(...JSON_FLAG)
    .action(async (words, flags) => (await browse()).listTools(words, flags));
  addConfigFlags(add('show <name[@version]>', 'show its code, cases, versions and use'))
    .option(...JSON_FLAG)
    .action(async (name, flags) => (await browse()).showTool(name, flags));
  addConfigFlags(
    add('diff <name>', 'compare two versions; by default the active one and the one before'),
  )
    .argument('[from]', 'a version', wholeNumber)
    .argument('[to]', 'a version', wholeNumber)
    .action(async (name, from, to, flags) => (await browse()).diffTool(name, from, to, flags));
  addConfigFlags(add('rollback <name>', 'make a version the active one'))
    .argument('<version>', 'its number', wholeNumber)
    .action(async (name, version, flags) => (await browse()).rollBackTool(name, version, flags));
  addConfigFlags(add('delete <name>', 'delete all its versions')).action(async (name, flags) =>
    (await browse()).deleteTool(name, flags),
  );
}
