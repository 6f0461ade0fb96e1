/** What editors and flags take from the options' schemas. */
import { createJiti } from 'jiti';

/** @typedef {import('zod').core.JSONSchema.JSONSchema} Schema */
/** @typedef {import('./types.js').PublicTypes} PublicTypes */

const jiti = createJiti(import.meta.url);
/** @type {typeof import('../../src/agent/options.js')} */
const { agentOptions } = await jiti.import('../../src/agent/options.js');
/** @type {typeof import('../../src/backends/options.js')} */
const { sandboxOptions } = await jiti.import('../../src/backends/options.js');
/** @type {typeof import('../../src/server/options.js')} */
const { serveOptions } = await jiti.import('../../src/server/options.js');
/** @type {typeof import('../../src/server/jwt.js')} */
const { jwtOptions } = await jiti.import('../../src/server/jwt.js');
/** @type {typeof import('../../src/config/config.js')} */
const { configSchema } = await jiti.import('../../src/config/config.js');
/** @type {typeof import('../../src/config/check-config.js')} */
const { jsonSchemaOf } = await jiti.import('../../src/config/check-config.js');

/** @param {unknown} given @returns {given is Schema} */
export const isSchema = (given) => typeof given === 'object' && given !== null;

/**
 * A copy of a schema, with `change` made to each part. A path has only the names of properties.
 * @param {Schema} schema
 * @param {(part: Schema, path: string[], isProperty: boolean) => Schema} change
 * @param {string[]} path
 * @returns {Schema}
 */
function mapSchema({ ...schema }, change, path = [], isProperty = false) {
  const { properties, items, additionalProperties: values, anyOf } = schema;
  if (anyOf) schema.anyOf = anyOf.map((form) => mapSchema(form, change, path));
  if (isSchema(items)) schema.items = mapSchema(items, change, path);
  if (isSchema(values)) schema.additionalProperties = mapSchema(values, change, path);
  if (properties) {
    const changed = Object.entries(properties).map(([key, each]) => [
      key,
      isSchema(each) ? mapSchema(each, change, [...path, key], true) : each,
    ]);
    schema.properties = Object.fromEntries(changed);
  }
  return change(schema, path, isProperty);
}

/**
 * The config's schema, with each key's description.
 * @param {PublicTypes} types
 * @returns {Schema}
 */
export function describedConfig(types) {
  // A default is left to the description: an agent's may come from the top level.
  return mapSchema(
    jsonSchemaOf(configSchema),
    ({ default: _, readOnly, ...schema }, path, isProperty) => {
      if (!isProperty) return schema;
      const property = types.propertyAt(types.named('Config').type, path);
      return { description: property && types.describe(property), ...schema };
    },
  );
}

/**
 * The contents of codewright.schema.json, where a variable may stand for a value of any kind.
 * @param {Schema} config
 */
export function editorSchema(config) {
  const widened = mapSchema(config, ({ description, ...schema }) => {
    const isText = schema.enum || schema.pattern;
    if (!isText && !['number', 'integer', 'boolean'].includes(String(schema.type))) {
      return { description, ...schema };
    }
    const pattern = isText ? String.raw`\$\{[^{}]+\}` : String.raw`^\$\{[^{}]+\}$`;
    return { description, anyOf: [schema, { type: 'string', pattern }] };
  });
  return JSON.stringify({ title: 'codewright.yaml', ...widened });
}

/**
 * The module that gives flags their help and their checks, so that `--help` loads no schema.
 * @param {PublicTypes} types
 */
export function flagFacts(types) {
  /** @type {string[]} */
  const lines = [];

  /** @param {string} owner @param {string} typeName @param {import('zod').ZodType} options */
  function addOptions(owner, typeName, options) {
    /** @param {Schema} parent @param {string[]} above */
    function visit({ properties = {} }, above) {
      for (const [key, schema] of Object.entries(properties)) {
        const path = [...above, key];
        const property = types.propertyAt(types.named(typeName).type, path);
        if (!isSchema(schema) || !property) continue;
        visit(schema, path);
        const facts = factsOf(schema, types.describe(property));
        if (facts) lines.push(`  '${[owner, ...path].join('.')}': ${JSON.stringify(facts)},`);
      }
    }
    visit(jsonSchemaOf(options), []);
  }

  addOptions('agent', 'AgentOptions', agentOptions);
  addOptions('sandbox', 'SandboxOptions', sandboxOptions);
  addOptions('serve', 'ServeOptions', serveOptions);
  addOptions('jwt', 'JwtOptions', jwtOptions);
  return `// Written by \`npm run reference\`. To change it, change the option's schema.

/** What a flag needs to know of each option that could have one. */
// biome-ignore format: one line for each option
export const OPTIONS = {
${lines.join('\n')}
};
`;
}

/**
 * @param {Schema} schema
 * @param {string} description
 * @returns {object | undefined} Nothing for an option that a flag cannot give.
 */
function factsOf(schema, description) {
  const forms = schema.anyOf ?? [schema];
  const form = forms.find(({ type }) => type === 'string') ?? forms[0] ?? {};
  const { type, minimum, exclusiveMinimum, maximum, items } = form;
  if (!type || type === 'object' || (isSchema(items) && !items.type && !items.anyOf))
    return undefined;

  const [sentence = ''] = description.split(/\.(?: |$)/);
  // The default of `cpus` depends on the machine, so only one that the description states is kept.
  const isFixed = /Default: (`[^`]*`|[\d,.]+)\.$/.test(description);
  return {
    help: sentence
      .replace(/^[A-Z](?![A-Z]|ython)/, (first) => first.toLowerCase())
      .replaceAll('`', ''),
    type,
    enum: form.enum,
    minimum,
    exclusiveMinimum,
    maximum: maximum === Number.MAX_SAFE_INTEGER ? undefined : maximum,
    default: isFixed ? schema.default : undefined,
  };
}
