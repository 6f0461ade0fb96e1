import type { Sandbox } from '../../backends/sandbox.js';
import type { AGENT_LANGUAGES } from '../../core/language.js';
import type { LoadedFile } from '../../kernel/kernel-files.js';
import type { Message } from '../../models/model.js';
import type { SchemaNode } from '../../tools/schema-shape.js';
import type { Toolbox } from '../../tools/toolbox.js';

/** A language that an agent can be told to write. */
export type AgentLanguage = (typeof AGENT_LANGUAGES)[number];

/** All that an agent says differently from one language to the next. */
export interface Dialect {
  /** The tag of its fences, and the language of an untagged one. */
  language: AgentLanguage;
  title: string;
  /** How code shows a value, as a verb. */
  printVerb: string;
  /** Sentences on what the engine is, and what it has and lacks. */
  describeEngine(sandbox: Sandbox): (string | false)[];
  /** Sentences on where files are. */
  describeFiles(sandbox: Sandbox): (string | false)[];
  /** Each tool's whole definition, and its signature alone. */
  declareTools(toolbox: Toolbox): { source: string; header: string }[];
  /** How the tools behave. `example` is the name of one. */
  adviseOnTools(example: string, sandbox: Sandbox): string;
  /** A type, the definitions that it needs, and what to say if there are any. */
  describeType(
    schema: SchemaNode,
    name: string,
  ): { type: string; definitions: string[]; advice: string };
  previewLines(file: LoadedFile, sandbox: Sandbox): string[];
  /** Turns that a small model sees before its task. It follows these better than any rule. */
  examples: readonly Message[];
  /** One more turn, for a small model that has tools. */
  toolExample: readonly Message[];
  toLiteral(value: unknown): string;
  /** The name by which code calls a tool. */
  toToolName(name: string): string;
}
