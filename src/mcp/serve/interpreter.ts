/** The tools that `codewright mcp` offers, and the one kernel behind them. */
import type { CallToolResult, Tool as ListedTool } from '@modelcontextprotocol/server';
import {
  type CodeTool,
  type CodeToolOptions,
  createCodeToolWithin,
} from '../../agent/code-tool/code-tool.js';
import { chooseDialect } from '../../agent/dialects.js';
import { LOOK_UP } from '../../agent/look-up-tools.js';
import { likelyPictures, realPictures } from '../../agent/pictures.js';
import type { Sandbox } from '../../backends/sandbox.js';
import { messageOf } from '../../core/errors.js';
import { clip } from '../../core/text.js';
import { encodeValue } from '../../core/values.js';
import type { ApprovalHandler } from '../../kernel/call-handler.js';
import type { CellResult } from '../../kernel/cell-result.js';
import type { Output } from '../../kernel/cell-run.js';
import { collectFiles, type LoadedFile, type OutputFile } from '../../kernel/files.js';
import { describeIssues, loadSchema } from '../../tools/schema.js';
import { toPythonName } from '../../tools/syntax.js';
import type { PythonTool, Tool } from '../../tools/tool.js';
import { callTool } from '../../toolsmith/call-tool.js';
import type { Registry } from '../../toolsmith/registry/registry.js';
import { whyUnusable } from '../../toolsmith/requirements.js';

/** What an {@link Interpreter} is made of. It closes none of it: closing the sandbox ends it. */
export interface InterpreterOptions {
  sandbox: Sandbox;
  language: CodeToolOptions['language'];
  hostTools: readonly Tool[];
  registry: Registry | undefined;
  /** Put in the working folder. */
  files: readonly LoadedFile[];
  maxOutputChars: number;
  /** Keeps the files that a call made, and gives a line on each for the model. */
  saveFiles(files: OutputFile[]): Promise<string[]>;
  onLeftOut(message: string): void;
}

/** Whoever makes a call. */
export interface Asker {
  signal: AbortSignal;
  onApproval: ApprovalHandler;
  onOutput?(output: Output): void;
}

type Input = Record<string, unknown>;
type Outcome = { cell: CellResult; text: string; isError: boolean };
type Offer = { listing: ListedTool; run(input: Input, asker: Asker): Promise<Outcome> };

const RUN_CODE = 'run_code';
// Hosts cut a tool's description there.
const MAX_DESCRIPTION_CHARS = 2048;
const MAX_WAITING = 64;
const MAX_FILES_NAMED = 10;

/** Runs `run_code` and the saved tools, one call at a time. */
export class Interpreter {
  readonly #options: InterpreterOptions;
  readonly #code: CodeTool;
  readonly #offers: Map<string, Offer>;
  #last: Promise<unknown> = Promise.resolve();
  #waiting = 0;
  /** Asks whoever made the call that is under way. */
  #onApproval: ApprovalHandler = () => ({ approved: false });

  static async open(options: InterpreterOptions): Promise<Interpreter> {
    const { sandbox, hostTools, registry, maxOutputChars } = options;
    const { language } = chooseDialect(options.language, sandbox.policy);
    const saved = registry && language === 'python' ? await loadSavedTools(registry, options) : [];

    const code: CodeTool = await createCodeToolWithin(MAX_DESCRIPTION_CHARS, {
      sandbox,
      language,
      tools: [...hostTools, ...saved],
      onApproval: (call) => interpreter.#onApproval(call),
      maxObservationChars: maxOutputChars,
      shared: true,
      images: false,
    });
    for (const { name, data } of options.files) await code.kernel.writeFile(name, data);
    const interpreter = new Interpreter(options, code, saved);
    return interpreter;
  }

  private constructor(options: InterpreterOptions, code: CodeTool, saved: PythonTool[]) {
    this.#options = options;
    this.#code = code;
    const offers = [this.#offerCode(), ...saved.map((tool) => this.#offerSaved(tool))];
    this.#offers = new Map(offers.map((offer) => [offer.listing.name, offer]));
  }

  get listing(): ListedTool[] {
    return [...this.#offers.values()].map(({ listing }) => listing);
  }

  /** Never rejects: a model can act on a failure only if that is a result. */
  async call(name: string, input: Input, asker: Asker): Promise<CallToolResult> {
    if (this.#waiting >= MAX_WAITING) {
      return failure(`${MAX_WAITING} calls are waiting already. Try again when they have ended.`);
    }
    // The kernel has a queue too, but there the next cell could change this one's files unread.
    this.#waiting += 1;
    const result = this.#last
      .then(() => this.#perform(name, input, asker))
      .catch((error: unknown) => failure(clip(messageOf(error), this.#options.maxOutputChars)))
      .finally(() => {
        this.#waiting -= 1;
      });
    this.#last = result;
    return result;
  }

  async #perform(name: string, input: Input, asker: Asker): Promise<CallToolResult> {
    const { signal, onApproval } = asker;
    signal.throwIfAborted();
    const offer = this.#offers.get(name);
    if (!offer) {
      throw new Error(`There is no tool "${name}". Call other functions from ${RUN_CODE}.`);
    }
    const { issues } = await (await loadSchema(offer.listing.inputSchema, 'input')).check(input);
    if (issues) throw new Error(`Bad arguments for ${name}: ${describeIssues(issues)}.`);

    this.#onApproval = onApproval;
    const { cell, text, isError } = await offer.run(input, asker);
    const files = await collectFiles(this.#code.kernel, cell.files, this.#options.sandbox.limits);
    const notes = (await this.#options.saveFiles(files)).slice(0, MAX_FILES_NAMED);
    const images = realPictures(likelyPictures(files)).map(({ data, mediaType }) => ({
      type: 'image' as const,
      data: Buffer.from(data).toString('base64'),
      mimeType: mediaType,
    }));
    return { content: [{ type: 'text', text: [text, ...notes].join('\n') }, ...images], isError };
  }

  #offerCode(): Offer {
    const names = this.#options.files.map(({ name }) => JSON.stringify(name));
    const given = names.length > 0 ? `\n\nFiles in the working folder: ${names.join(', ')}` : '';
    const whole = this.#code.description + given;
    // What does not fit, such as hundreds of names, goes on in the parameter's own description.
    const end =
      whole.length > MAX_DESCRIPTION_CHARS
        ? whole.lastIndexOf('\n', MAX_DESCRIPTION_CHARS)
        : whole.length;
    const code = {
      type: 'string',
      description: `The code to run, with no fence.${whole.slice(end)}`,
    };
    return {
      listing: {
        name: RUN_CODE,
        description: whole.slice(0, end),
        inputSchema: { type: 'object', properties: { code }, required: ['code'] },
      },
      run: async (input, { signal: abortSignal, onOutput }) => {
        const cell = await this.#code.execute(
          { code: String(input.code) },
          { abortSignal, onOutput },
        );
        return { cell, text: cell.observation, isError: cell.status !== 'ok' };
      },
    };
  }

  #offerSaved({ name, description, input: schema }: PythonTool): Offer {
    return {
      listing: { name, description, inputSchema: { ...schema, type: 'object' } },
      run: async (input, { signal, onOutput }) => {
        const { cell, outcome } = await callTool(
          this.#code.kernel,
          { name, input },
          { signal, onOutput },
        );
        const hasReturned = outcome !== undefined && 'returned' in outcome;
        const text = hasReturned
          ? asText(outcome.returned)
          : ((outcome ?? cell.error)?.traceback ?? 'It exited without returning.');
        return { cell, text: clip(text, this.#options.maxOutputChars), isError: !hasReturned };
      },
    };
  }
}

function asText(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(encodeValue(value));
}

/** A result that tells the model what went wrong. */
export function failure(text: string): CallToolResult {
  return { content: [{ type: 'text', text }], isError: true };
}

/** The active version of each saved tool that can run beside these host tools. */
async function loadSavedTools(
  registry: Registry,
  { sandbox, hostTools, onLeftOut }: InterpreterOptions,
) {
  const taken = [RUN_CODE, LOOK_UP, ...hostTools.map(({ name }) => toPythonName(name))];
  const tools: PythonTool[] = [];
  for (const { name } of await registry.list()) {
    try {
      if (taken.includes(name)) throw new Error('Its name is taken.');
      const tool = await registry.load(name);
      const why = whyUnusable(tool, sandbox, hostTools);
      if (why) throw new Error(`It ${why}.`);
      tools.push({ ...tool, group: 'saved' });
    } catch (error) {
      onLeftOut(`The saved tool ${name} is left out. ${messageOf(error)}`);
    }
  }
  return tools;
}
