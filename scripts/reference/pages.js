/** The pages of docs/reference/. */
import { isSchema } from './schemas.js';
import { commentOnMember, fieldsOf, isOptional } from './types.js';

/** @typedef {import('./types.js').PublicTypes} PublicTypes */
/** @typedef {import('./schemas.js').Schema} Schema */
/** @typedef {import('typescript').Type} Type */
/** @typedef {import('typescript').Symbol} Property */
/** @typedef {{ field: Property, typeText: string, isRequired: boolean }} Field */
/** @typedef {import('commander').Command} Command */
/** @typedef {import('commander').Option} Flag */

/** The exported types that users write out. */
const IS_OPTIONS = /(Options|Overrides)$|^(Tool|ToolSubmission|TestCase)$/;
/** Only the package's own tools set these. */
const FOR_OWN_TOOLS = ['endsCell', 'definesTools', 'resumable'];
/** These come first, and the rest in the order of their names. */
const MOST_USED = [
  'AgentOptions',
  'RunOptions',
  'ResumeOptions',
  'Tool',
  'SandboxOptions',
  'KernelOptions',
  'CellOptions',
];

/** @param {PublicTypes} types */
export function optionsPage(types) {
  const others = [...types.exports.keys()].filter((name) => IS_OPTIONS.test(name)).sort();
  const names = [...new Set([...MOST_USED, ...others])];
  /** The section that lists an option, by its declaration. Later ones refer to that. */
  const listedIn = new Map();
  const sectionOf = (/** @type {Property} */ field) => listedIn.get(field.declarations?.[0]);

  /** @param {Field} option @param {string} prefix @param {string} section @returns {string[][]} */
  function rowsOf({ field, typeText, isRequired }, prefix, section) {
    listedIn.set(field.declarations?.[0], section);
    const held = types.objectsIn(types.typeOf(field));
    const plain = held.filter((each) => !types.exportedName(each) && types.isPlainData(each));
    const nested = mergedFields(types, plain);
    const elsewhere = [
      ...held.map((each) => types.exportedName(each)),
      ...nested.map((each) => sectionOf(each.field)),
    ].find((name) => name && names.includes(name));

    const notes = [
      isRequired && !prefix && '**Required.**',
      types.describe(field),
      elsewhere && elsewhere !== section && `See ${link(elsewhere)}.`,
    ];
    const row = [code(prefix + field.name), code(typeText), notes.filter(Boolean).join(' ')];
    if (elsewhere || !nested.some((each) => types.describe(each.field))) return [row];
    const below = `${prefix}${field.name}${typeText.endsWith('[]') ? '[]' : ''}.`;
    return [row, ...nested.flatMap((each) => rowsOf(each, below, section))];
  }

  const sections = names.flatMap((name) => {
    const { symbol, type, from } = types.named(name);
    const fields = mergedFields(types, types.formsOf(type));
    const owners = new Set(fields.map(({ field }) => sectionOf(field)).filter(Boolean));
    const inherited = [...owners].map((owner) => {
      const taken = fields.filter(({ field }) => sectionOf(field) === owner);
      return `From ${link(owner)} it takes ${taken.map(({ field }) => code(field.name)).join(', ')}.`;
    });
    const rows = fields
      .filter(({ field }) => !sectionOf(field) && !FOR_OWN_TOOLS.includes(field.name))
      .flatMap((each) => rowsOf(each, '', name));
    const where = from === 'codewright' ? '' : ` Import it from ${code(from)}.`;
    return [
      `## ${name}`,
      types.describe(symbol) + where,
      table(['Option', 'Type', 'Meaning'], rows),
      ...inherited,
    ];
  });
  return page('Options', [
    'Every options type that the package exports. Your editor shows the same text on hover. A name that ends in `Ms` is in milliseconds, and one that ends in `Mb` is in megabytes.',
    'The keys of `codewright.yaml` are in [Config](config.md), the flags in [Command line](cli.md), and the options of a workflow and its phases in [Workflows](workflows.md).',
    names.map(link).join(' · '),
    ...sections,
  ]);
}

/**
 * The fields of the forms that an object may take, each once.
 * @param {PublicTypes} types
 * @param {Type[]} forms
 * @returns {Field[]}
 */
function mergedFields(types, forms) {
  const isValue = (/** @type {Property} */ field) => types.formsOf(types.typeOf(field)).length > 0;
  const all = forms.flatMap(fieldsOf).filter(isValue);
  return [...new Set(all.map(({ name }) => name))].flatMap((name) => {
    const same = all.filter((field) => field.name === name);
    const field = same.find((each) => types.describe(each)) ?? same[0];
    const typeText = [...new Set(same.map((each) => types.render(types.typeOf(each))))].join(' | ');
    const isRequired = same.length === forms.length && !same.some(isOptional);
    return field ? { field, typeText, isRequired } : [];
  });
}

/** @param {Schema} config The config's schema, with descriptions. */
export function configPage(config) {
  const top = new Map(keysOf(config));
  /** These mean the same wherever they are, so only the top level lists what they hold. */
  const shared = ['model', 'sandbox', 'policy'];

  /** @param {Schema} schema @param {string} prefix @returns {string[][]} */
  function rowsOf(schema, prefix) {
    return keysOf(schema).flatMap(([key, each]) => {
      const row = [code(prefix + key), yamlType(each), each.description ?? ''];
      const section = key === 'models' ? 'model' : key;
      if (schema === config || shared.includes(key))
        return [row.with(2, `${row[2]} See ${link(section)}.`)];
      return [row, ...rowsOf(each, `${prefix}${key}${each.items ? '[]' : ''}.`)];
    });
  }

  const heading = ['Key', 'Value', 'Meaning'];
  const sections = [...top].flatMap(([key, schema]) => {
    if (key === 'models') return [];
    const place = isSchema(schema.additionalProperties) ? `${key}.<name>` : key;
    const also = shared.includes(key) ? ', at the top level or in an agent' : '';
    return [
      `## ${key}`,
      `The keys under ${code(place)}${also}.`,
      table(heading, rowsOf(schema, '')),
    ];
  });
  return page('Config', [
    `Every key of \`codewright.yaml\`. Paths are relative to the file. A value may take a variable, as \`\${NAME}\` or \`\${NAME:-default}\`. The package's \`codewright.schema.json\` gives an editor the same text.`,
    table(heading, rowsOf(config, '')),
    ...sections,
  ]);
}

/**
 * The keys of the objects that a value may be, or may hold as a list or a record.
 * @param {unknown} schema
 * @returns {[string, Schema][]}
 */
function keysOf(schema) {
  if (!isSchema(schema)) return [];
  const { properties = {}, anyOf = [], items, additionalProperties } = schema;
  return [
    ...Object.entries(properties).flatMap(([key, each]) =>
      isSchema(each) ? [/** @type {[string, Schema]} */ ([key, each])] : [],
    ),
    ...[...anyOf, items, additionalProperties].flatMap(keysOf),
  ];
}

/** @param {Schema} schema @returns {string} */
function yamlType({ anyOf, enum: choices, type, items, additionalProperties: values }) {
  if (anyOf)
    return anyOf
      .toSorted((a, b) => Number('items' in a) - Number('items' in b))
      .map(yamlType)
      .join(', or ');
  if (choices) return choices.map((each) => code(String(each))).join(', ');
  if (isSchema(items))
    return `list of ${items.anyOf?.map(yamlType).join(' or ') ?? yamlType(items)}`.replace(
      /map$/,
      'maps',
    );
  if (isSchema(values)) return 'map by name';
  const names = { string: 'text', integer: 'whole number', object: 'map' };
  return new Map(Object.entries(names)).get(String(type)) ?? String(type);
}

/** @param {Command} program */
export function cliPage(program) {
  /** The flags that commands share, by the heading that `--help` gives them. */
  const groups = /** @type {Map<string, Set<Flag>>} */ (new Map());
  const groupOf = (/** @type {Flag} */ flag) => flag.helpGroupHeading?.replace(':', ' flags');

  /** @param {Command} command @returns {Command[]} */
  const leavesOf = (command) =>
    command.commands.length > 0 ? command.commands.flatMap(leavesOf) : [command];
  /** @param {Command} command @returns {string} */
  const nameOf = (command) =>
    command.parent ? `${nameOf(command.parent)} ${command.name()}` : command.name();
  const commands = leavesOf(program);
  for (const flag of commands.flatMap(({ options }) => options)) {
    const group = groupOf(flag);
    if (group) groups.set(group, (groups.get(group) ?? new Set()).add(flag));
  }

  const flagRow = (/** @type {Flag} */ { flags, description, argChoices, defaultValue }) => {
    const choices = argChoices ? ` Takes ${argChoices.map(code).join(', ')}.` : '';
    const usual = defaultValue === undefined ? '' : `; by default ${defaultValue}`;
    return [code(flags), sentence(description + usual) + choices];
  };

  const sections = commands.flatMap((command) => {
    const whole = [...groups].filter(([, flags]) =>
      [...flags].every((flag) => command.options.includes(flag)),
    );
    const rows = [
      ...command.registeredArguments
        .filter((each) => each.description)
        .map((each) => [code(each.name()), sentence(each.description)]),
      ...command.options.filter((flag) => !whole.some(([, flags]) => flags.has(flag))).map(flagRow),
    ];
    return [
      `## ${nameOf(command)}`,
      `${code(`${nameOf(command)} ${command.usage()}`)}`,
      sentence(command.description()),
      table(['Argument or flag', 'Meaning'], rows),
      whole.length > 0 ? `It also takes: ${whole.map(([group]) => link(group)).join(', ')}.` : '',
    ];
  });
  return page('Command line', [
    'Every command and flag. `--help` after a command prints its own, and `codewright --version` prints the version.',
    'The exit status is 0 when done, 1 on a failure, 2 for wrong usage and 3 when a run is paused. `exec` and `tools run` exit with the status of the code. [Errors](errors.md) gives the status for each error code.',
    table(
      ['Command', 'What it does'],
      commands.map((each) => [link(nameOf(each)), sentence(each.description())]),
    ),
    ...sections,
    ...[...groups].flatMap(([group, flags]) => [
      `## ${group}`,
      table(['Flag', 'Meaning'], [...flags].map(flagRow)),
    ]),
  ]);
}

/** @param {PublicTypes} types */
export function eventsPage(types) {
  const ofAgents = types.formsOf(types.named('AgentEvent').type);
  const all = types.formsOf(types.named('WorkflowEvent').type);
  const common = mergedFields(types, all)
    .map(({ field }) => field.name)
    .filter((name) => all.every((event) => event.getProperty(name)));

  /** @param {Type[]} forms @param {(name: string) => boolean} isShown */
  function fieldTable(forms, isShown) {
    const fields = mergedFields(types, forms).filter(
      ({ field }) => field.name !== 'type' && isShown(field.name),
    );
    const rows = fields.map(({ field, typeText, isRequired }) => [
      code(isRequired ? field.name : `${field.name}?`),
      code(typeText),
      types.describe(field),
    ]);
    return table(['Field', 'Type', 'Meaning'], rows);
  }

  // The forms of one event, such as a tool's result and its error, share the declaration of `type`.
  const declarationOf = (/** @type {Type} */ event) => event.getProperty('type')?.declarations?.[0];
  const agents = new Set(ofAgents.map(declarationOf));

  /** @param {Type[]} events */
  function sectionsOf(events) {
    const nodes = [...new Set(events.map(declarationOf))].filter((node) => node !== undefined);
    return nodes
      .sort((a, b) => a.pos - b.pos)
      .flatMap((node) => {
        const forms = events.filter((event) => declarationOf(event) === node);
        const tag = forms[0]?.getProperty('type');
        if (!tag) return [];
        return [
          `### ${types.render(types.typeOf(tag)).replaceAll("'", '')}`,
          types.describe(tag) || commentOnMember(node),
          fieldTable(forms, (name) => !common.includes(name)),
        ];
      });
  }

  const held = ['RunResult', 'WorkflowResult', 'CellResult', 'Display', 'Usage'].flatMap((name) => {
    const { symbol, type } = types.named(name);
    return [`### ${name}`, types.describe(symbol), fieldTable(types.formsOf(type), () => true)];
  });
  return page('Events', [
    'Every event that a run gives. Tell them apart by `type`, and pass over a type that you do not know: later releases may add more. A `?` marks a field that may be absent.',
    '## Fields of every event',
    fieldTable(all, (name) => common.includes(name)),
    "## An agent's events",
    'Their type is `AgentEvent`.',
    ...sectionsOf(ofAgents),
    "## A workflow's events",
    'A workflow gives these, and the events of its agents. The type of all those is `WorkflowEvent`.',
    ...sectionsOf(all.filter((event) => !agents.has(declarationOf(event)))),
    '## Results',
    ...held,
  ]);
}

/**
 * @param {PublicTypes} types
 * @param {typeof import('../../src/core/errors.js').ERRORS} errors
 */
export function errorsPage(types, errors) {
  const source = types.named('ErrorCode').symbol.declarations?.[0]?.getSourceFile();
  const module = source && types.checker.getSymbolAtLocation(source);
  const declared = module && types.checker.tryGetMemberInModuleExports('ERRORS', module);
  const rows = Object.entries(errors).map(([name, { isMisuse, httpStatus }]) => {
    const entry = declared && types.typeOf(declared).getProperty(name);
    return [
      code(name),
      entry ? types.describe(entry) : '',
      isMisuse ? '2' : '1',
      String(httpStatus),
    ];
  });
  return page('Errors', [
    "Codewright throws a `CodewrightError` for misuse, and for a failure of the infrastructure. Its `code` is one of these, and its `message` says what to do. Later releases may add codes. A failure of the model's code is never thrown: it is a result.",
    '"Exit" is the command\'s exit status for that error, and "HTTP" is the server\'s status.',
    table(['Code', 'Meaning', 'Exit', 'HTTP'], rows),
  ]);
}

/** @param {string} title @param {string[]} blocks */
function page(title, blocks) {
  const notice = '<!-- Written by `npm run reference` from the source. Do not edit it. -->';
  return `${[`# ${title}`, notice, ...blocks].filter(Boolean).join('\n\n')}\n`;
}

/**
 * A column that is empty in every row is left out.
 * @param {string[]} heading
 * @param {string[][]} rows
 */
function table(heading, rows) {
  if (rows.length === 0) return '';
  const isUsed = heading.map((_, column) => rows.some((row) => row[column]));
  const line = (/** @type {string[]} */ cells) =>
    `| ${cells
      .filter((_, column) => isUsed[column])
      .map((cell) => cell.replaceAll('|', '\\|'))
      .join(' | ')} |`;
  return [heading, heading.map(() => '---'), ...rows].map(line).join('\n');
}

/** @param {string} text */
const code = (text) => `\`${text}\``;

/** @param {string} heading */
const link = (heading) => `[${heading}](#${heading.toLowerCase().replaceAll(' ', '-')})`;

/** @param {string} help */
const sentence = (help) => `${help.replace(/^[a-z]/, (first) => first.toUpperCase())}.`;
