import type { Attributes } from '@opentelemetry/api';
import type { Reply, Usage } from '../../models/model.js';
import type { AgentEvent } from '../../runs/events.js';
import type { Outcome } from './outcome.js';
import type { Span } from './span.js';

const FINISH_REASONS: Record<Reply['finish'], string> = {
  complete: 'stop',
  length: 'length',
  filtered: 'content_filter',
};

/** Tokens, as the conventions name them. */
export function usageAttributes({ inputTokens, outputTokens }: Usage): Attributes {
  return { 'gen_ai.usage.input_tokens': inputTokens, 'gen_ai.usage.output_tokens': outputTokens };
}

/**
 * The model calls of one run. No event announces a call, but the loop makes it as soon as the step
 * before has ended. So its span is made at the first sign of it, and dated back to then.
 */
export class ChatSpans {
  readonly #run: Span;
  readonly #attributes: Attributes;
  #open: Span | undefined;
  /** Undefined while a resumed run finishes its step, which is none of the model's time. */
  #idleSince: number | undefined;
  #isCallNext = false;

  constructor(run: Span, attributes: Attributes) {
    this.#run = run;
    this.#attributes = attributes;
  }

  add(event: AgentEvent): void {
    switch (event.type) {
      case 'run-start':
        this.#idleSince = event.resumed ? undefined : event.time;
        this.#isCallNext = !event.resumed;
        return;
      case 'text-delta':
        this.#open ??= this.#begin(event.time, { hasText: true });
        if (event.restart) this.#open.addEvent('codewright.retry', {}, event.time);
        return;
      case 'reply':
        this.#finish(event);
        this.#idleSince = event.time;
        this.#isCallNext = false;
        return;
      case 'cell-end':
        this.#idleSince = event.time;
        this.#isCallNext = !event.result.answer;
        return;
      case 'cell-start':
      case 'run-end':
        this.#isCallNext = false;
    }
  }

  /**
   * For a run that is ending: a call that failed or was stopped before its first word shows too.
   */
  showSilentCall({ errorType }: Outcome, time: number): void {
    if (!errorType || this.#run.hasOpenChildren) return;
    if (this.#isCallNext || errorType.startsWith('model-')) this.#begin(time);
  }

  #begin(now: number, { hasText = false } = {}): Span {
    const time = this.#idleSince ?? now;
    const span = this.#run.child({
      name: `chat ${this.#attributes['gen_ai.request.model']}`,
      attributes: {
        ...this.#attributes,
        'gen_ai.operation.name': 'chat',
        'gen_ai.request.stream': true,
      },
      time,
      isClient: true,
    });
    if (hasText && this.#idleSince !== undefined) {
      span.set({ 'gen_ai.response.time_to_first_chunk': (now - time) / 1000 });
    }
    return span;
  }

  #finish({ step, text, finish, usage, time }: Extract<AgentEvent, { type: 'reply' }>): void {
    const span = this.#open ?? this.#begin(time);
    const reason = FINISH_REASONS[finish];
    this.#open = undefined;
    span.set({
      ...usageAttributes(usage),
      'gen_ai.response.finish_reasons': [reason],
      'codewright.step': step,
    });
    span.quote((content) => ({ 'gen_ai.output.messages': content.messages(text, reason) }));
    span.end({ status: 'ok' }, time);
  }
}
