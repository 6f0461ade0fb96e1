/** A span that never throws for the tracer, and the ways that one can end. */
import type { Span as ApiSpan, Attributes, Context, Tracer } from '@opentelemetry/api';
import { CodewrightError, messageOf } from '../../core/errors.js';
import type { CellResult } from '../../kernel/cell-result.js';
import { Content } from './attributes.js';
import { type Api, activeApi, harmless } from './provider.js';

/** What the spans of one outermost run share. */
export interface Tracing {
  api: Api;
  tracer: Tracer;
  /** What was active when the user asked for the run. */
  context: Context;
  content: Content | undefined;
}

/** How a span begins. A sampler sees these attributes. */
interface Opening {
  name: string;
  attributes: Attributes;
  /** As `Date.now()` gives it. */
  time: number;
  isClient?: boolean;
}

/** Undefined unless a provider is registered. */
export function currentTracing(): Tracing | undefined {
  const api = activeApi();
  return (
    api &&
    harmless(() => ({
      api,
      tracer: api.trace.getTracer('codewright'),
      context: api.context.active(),
      content: Content.ifWanted(),
    }))
  );
}

/** A span that ends once, ends those still open under it, and never throws for the tracer. */
export class Span {
  /** The `error.type` of what last threw inside {@link enter}. Events have only its message. */
  thrown: string | undefined;
  /** Called as it ends, while those under it are still open. */
  onEnding: ((outcome: Outcome, time: number) => void) | undefined;
  readonly #tracing: Tracing;
  readonly #parent: Span | undefined;
  readonly #children = new Set<Span>();
  readonly #context: Context;
  #span: ApiSpan | undefined;
  #isOpen = true;

  constructor(tracing: Tracing, { name, attributes, time, isClient }: Opening, parent?: Span) {
    const { api, tracer } = tracing;
    const above = parent ? parent.#context : tracing.context;
    const kind = isClient ? api.SpanKind.CLIENT : api.SpanKind.INTERNAL;
    const span = harmless(() =>
      tracer.startSpan(name, { kind, attributes, startTime: time }, above),
    );
    this.#tracing = tracing;
    this.#parent = parent;
    this.#span = span;
    this.#context = (span && harmless(() => api.trace.setSpan(above, span))) ?? above;
  }

  get isOpen(): boolean {
    return this.#isOpen;
  }

  get hasOpenChildren(): boolean {
    return this.#children.size > 0;
  }

  /** Begins a span under this one. If this one has ended, so has that. */
  child(opening: Opening): Span {
    const child = new Span(this.#tracing, opening, this);
    this.#children.add(child);
    if (!this.#isOpen) child.end({ status: 'aborted' }, opening.time);
    return child;
  }

  set(attributes: Attributes): void {
    harmless(() => this.#span?.setAttributes(attributes));
  }

  /** Sets attributes that hold content, if that was asked for. */
  quote(write: (content: Content) => Attributes): void {
    const { content } = this.#tracing;
    if (content) harmless(() => this.#span?.isRecording() && this.set(write(content)));
  }

  /** Quotes what an agent, a model or a workflow gave. */
  quoteOutput(output: unknown, finish = 'stop'): void {
    this.quote((content) => ({ 'gen_ai.output.messages': content.messages(output, finish) }));
  }

  addEvent(name: string, attributes: Attributes, time: number): void {
    harmless(() => this.#span?.addEvent(name, attributes, time));
  }

  /** Calls `work` with this as the active span, so that the spans which it makes go under it. */
  enter<Result>(work: () => Result): Result {
    const note = (error: unknown) => {
      this.thrown = errorTypeOf(error);
    };
    try {
      const result = this.#tracing.api.context.with(this.#context, work);
      // Another thenable, such as a query builder, may do its work again for each `then`.
      if (result instanceof Promise) result.then(undefined, note);
      return result;
    } catch (error) {
      note(error);
      throw error;
    }
  }

  /** Those still open under it were cut off by the same thing, so they get the same outcome. */
  end(outcome: Outcome, time = Date.now()): void {
    if (!this.#isOpen) return;
    harmless(() => this.onEnding?.(outcome, time));
    this.#isOpen = false;
    for (const child of this.#children) child.end(outcome, time);
    if (this.#parent) this.#parent.#children.delete(this);

    this.set({ 'codewright.status': outcome.status });
    if (outcome.errorType) harmless(() => this.#fail(outcome));
    harmless(() => this.#span?.end(time));
    this.#span = undefined;
  }

  #fail({ errorType, message }: Outcome): void {
    const { api, content } = this.#tracing;
    this.set({ 'error.type': errorType });
    this.#span?.setStatus({
      code: api.SpanStatusCode.ERROR,
      message: message && content?.text(message),
    });
  }
}

/**
 * How a span ended. With an `errorType` it is a failure. That is always exported, so it must never
 * quote anything. The `message` counts as content.
 */
export interface Outcome {
  status: string;
  errorType?: string | undefined;
  message?: string | undefined;
}

/** The conventions' `error.type` for an error of no known kind. */
export const OTHER = '_OTHER';

// A model names its own exception classes, so only those of the languages are passed on.
const BUILT_IN = `ArithmeticError AssertionError AttributeError BlockingIOError BrokenPipeError
  BufferError CancelledError ChildProcessError ConnectionError
  ConnectionRefusedError EOFError Error Exception ExceptionGroup FileExistsError
  FileNotFoundError FloatingPointError ImportError IndentationError IndexError
  InterruptedError IsADirectoryError JSONDecodeError KeyError KeyboardInterrupt
  LookupError MemoryError ModuleNotFoundError NameError NotADirectoryError
  NotImplementedError OSError OverflowError PermissionError RangeError
  RecursionError ReferenceError RuntimeError StopIteration SyntaxError SystemError
  SystemExit TabError TimeoutError ToolError TypeError URIError UnboundLocalError
  UnicodeDecodeError UnicodeEncodeError UnicodeError ValueError ZeroDivisionError`.split(/\s+/);

/** The code of one of our errors, or the class of any other. */
export function errorTypeOf(thrown: unknown): string {
  const type = harmless(() => {
    if (thrown instanceof CodewrightError) return thrown.code;
    if (!(thrown instanceof Error)) return undefined;
    return thrown.name === 'Error' ? thrown.constructor.name : thrown.name;
  });
  return type && /^[\w.$-]{1,64}$/.test(type) ? type : OTHER;
}

/** For work that threw, perhaps because one of its signals had aborted. */
export function outcomeOfThrow(thrown: unknown, signals: (AbortSignal | undefined)[]): Outcome {
  const errorType = errorTypeOf(thrown);
  const isAborted = signals.some((signal) => signal?.aborted);
  const status = isAborted || errorType === 'closed' ? 'aborted' : 'failed';
  return { status, errorType, message: harmless(() => messageOf(thrown)) };
}

/** An exception goes by its class, and a stop by its status. */
export function outcomeOfCell({ status, error }: CellResult): Outcome {
  if (status === 'ok') return { status };
  const exception = error && BUILT_IN.includes(error.name) ? error.name : OTHER;
  const message = error && `${error.name}: ${error.message}`;
  return { status, errorType: status === 'error' ? exception : status, message };
}
