import { context, diag, propagation, trace } from '@opentelemetry/api';
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  type ReadableSpan,
  SimpleSpanProcessor,
  type SpanProcessor,
} from '@opentelemetry/sdk-trace-node';
import { expect, onTestFinished, vi } from 'vitest';

/** Registers the real SDK until the test ends, and then checks that no span was left open. */
export function recordSpans({ capture = '', also = [] as SpanProcessor[] } = {}) {
  const exporter = new InMemorySpanExporter();
  const open = new Set<ReadableSpan>();
  const started: ReadableSpan[] = [];
  const watcher: SpanProcessor = {
    onStart(span) {
      open.add(span);
      started.push(span);
    },
    onEnd: (span) => void open.delete(span),
    forceFlush: async () => {},
    shutdown: async () => {},
  };
  const spanProcessors = [watcher, new SimpleSpanProcessor(exporter), ...also];
  new NodeTracerProvider({ spanProcessors }).register();
  vi.stubEnv('OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT', capture);
  onTestFinished(() => {
    for (const api of [trace, context, propagation, diag]) api.disable();
    vi.unstubAllEnvs();
    if (also.length === 0) expect([...open].map(({ name }) => name)).toEqual([]);
  });

  /** In the order in which they began. */
  const all = () => {
    const exported = new Set(exporter.getFinishedSpans());
    return started.filter((span) => exported.has(span));
  };
  const linesUnder = (parentId: string | undefined, indent: string): string[] =>
    all()
      .filter((span) => span.parentSpanContext?.spanId === parentId)
      .flatMap((span) => [
        indent + labelOf(span),
        ...linesUnder(span.spanContext().spanId, `${indent}  `),
      ]);

  return {
    all,
    open,
    named: (name: string) => all().filter((span) => span.name === name),
    /** A line for each span, with its `error.type` after `!`, or `(paused)` or `(skipped)`. */
    tree: () => linesUnder(undefined, ''),
    /** All the text that was exported. */
    text: () =>
      JSON.stringify(
        all().map(({ name, attributes, events, status }) => [name, attributes, events, status]),
      ),
    clear() {
      exporter.reset();
      started.length = 0;
    },
  };
}

function labelOf({ name, attributes }: ReadableSpan): string {
  const { 'error.type': errorType, 'codewright.status': status } = attributes;
  if (errorType) return `${name} !${errorType}`;
  return status === 'paused' || status === 'skipped' ? `${name} (${status})` : name;
}

/** Makes a span as the user's own code would. */
export function ownSpan(name: string): void {
  trace.getTracer('user').startSpan(name).end();
}

/** A span's start or end, as `Date.now()` would give it. */
export const millisecondsOf = ([seconds, nanoseconds]: [number, number]) =>
  seconds * 1000 + Math.round(nanoseconds / 1e6);
