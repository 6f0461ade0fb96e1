import type { Span as ApiSpan, Attributes, Context, Tracer } from '@opentelemetry/api';
import type { Scope } from '../../core/call-scope.js';
import { Content } from './content.js';
import { errorTypeOf, type Outcome } from './outcome.js';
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
export interface Opening {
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

  addEvent(name: string, attributes: Attributes, time: number): void {
    harmless(() => this.#span?.addEvent(name, attributes, time));
  }

  /** Calls `work` with this as the active span, so that the spans which it makes go under it. */
  readonly enter: Scope = (work) => {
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
  };

  /** Those still open under it were cut off by the same thing, so they get the same outcome. */
  end(outcome: Outcome, time = Date.now()): void {
    if (!this.#isOpen) return;
    harmless(() => this.onEnding?.(outcome, time));
    this.#isOpen = false;
    for (const child of this.#children) child.end(outcome, time);
    if (this.#parent) this.#parent.#children.delete(this);

    this.set({ 'codewright.status': outcome.status });
    if (outcome.errorType) this.#fail(outcome);
    harmless(() => this.#span?.end(time));
    this.#span = undefined;
  }

  #fail({ errorType, message }: Outcome): void {
    const { api, content } = this.#tracing;
    this.set({ 'error.type': errorType });
    harmless(() =>
      this.#span?.setStatus({
        code: api.SpanStatusCode.ERROR,
        message: message && content?.text(message),
      }),
    );
  }
}
