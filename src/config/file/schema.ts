import * as z from 'zod';
import { agentOptions } from '../../agent/options.js';
import { BACKEND_NAMES, sandboxOptions } from '../../backends/options.js';
import { LANGUAGES } from '../../core/language.js';
import { mcpServerOptions } from '../../mcp/options.js';
import { serverSchema } from '../../models/open-model.js';
import { patternRule, validatorOptions } from '../../toolsmith/validator/options.js';
import { workshopOptions } from '../../toolsmith/workshop.js';

const name = z.string().min(1);
const names = z.array(name);
const model = z.union([name, serverSchema]);

// The library's `languages` and `container` run code to check a value, which an editor cannot.
const languages = z.array(z.enum(LANGUAGES));
const [containerName, , composeService] = sandboxOptions.shape.container.unwrap().options;

const policy = sandboxOptions.shape.policy.unwrap().extend({
  languages: z.union([languages, z.strictObject({ deny: languages })]).optional(),
});

const sandbox = sandboxOptions.omit({ onProgress: true, signal: true }).extend({
  backend: z.enum(BACKEND_NAMES).optional(),
  container: z.union([containerName, composeService]).optional(),
  policy: policy.optional(),
});

const shared = { model: model.optional(), sandbox: sandbox.optional(), policy: policy.optional() };

const toolModule = z.union([name, z.strictObject({ module: name, only: names.optional() })]);

const agent = agentOptions
  .pick({
    description: true,
    instructions: true,
    language: true,
    images: true,
    createTools: true,
    budget: true,
    maxSteps: true,
    maxObservationChars: true,
    maxHandoffs: true,
    maxHistoryTokens: true,
    sleep: true,
  })
  .extend({
    ...shared,
    tools: z.array(toolModule).optional(),
    mcpServers: names.optional(),
    handoffs: names.optional(),
    calls: names.optional(),
    registry: z.boolean().optional(),
  });

const toolsmith = workshopOptions.extend({
  registry: name.optional(),
  description: z.string().optional(),
  model: model.optional(),
  tools: z.array(toolModule).optional(),
  validator: validatorOptions.extend({ rules: z.array(patternRule).optional() }).optional(),
});

// An object puts keys that are numbers first, which would change who gets the task.
const agentName = z.string().regex(/\D/, 'a name cannot be only digits');

/** Checks a config file. Keep its input: the defaults in its output would spoil merging. */
export const configSchema = z.strictObject({
  models: z.record(name, model).optional(),
  ...shared,
  agents: z.record(agentName, agent).optional(),
  toolsmith: toolsmith.optional(),
  mcpServers: z.record(name, mcpServerOptions).optional(),
});
