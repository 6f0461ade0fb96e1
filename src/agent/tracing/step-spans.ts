/** The spans inside one run: its model calls, its cells and their tool calls. */
import type { Attributes } from '@opentelemetry/api';
import { normaliseLanguage } from '../../core/language.js';
import { OUTLIVED_CELL } from '../../kernel/tool-calls.js';
import type { Reply, Usage } from '../../models/model.js';
import type { AgentEvent } from '../../runs/events.js';
import { type Outcome, outcomeOfCell, type Span } from './span.js';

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

type EventOf<Type> = Extract<AgentEvent, { type: Type }>;

/** The cells of one run, and their tool calls and approvals. */
export class CellSpans {
  readonly #run: Span;
  readonly #attributes: Attributes;
  readonly #calls = new Map<string, Span>();
  #cell: Span | undefined;

  constructor(run: Span, attributes: Attributes) {
    this.#run = run;
    this.#attributes = attributes;
  }

  /** The span of a call that is under way. */
  call(id: string): Span | undefined {
    return this.#calls.get(id);
  }

  add(event: AgentEvent): void {
    if (event.type === 'cell-start') this.#startCell(event);
    else if (event.type === 'cell-end') this.#endCell(event);
    else if (event.type === 'tool-call') this.#startCall(event);
    else if (event.type === 'tool-result') this.#endCall(event);
    else if (event.type === 'approval-request' || event.type === 'approval-result') {
      noteApproval(this.#cell ?? this.#run, event);
    }
  }

  #startCell({ step, cell, language: tag, code, time }: EventOf<'cell-start'>): void {
    // The tag is whatever the model wrote after the fence.
    const language = normaliseLanguage(tag) ?? 'other';
    const attributes = {
      ...this.#attributes,
      'codewright.step': step,
      'codewright.cell.number': cell,
      'codewright.cell.language': language,
    };
    this.#cell = this.#run.child({ name: `cell ${language}`, attributes, time });
    this.#cell.quote((content) => ({ 'codewright.cell.code': content.text(code) }));
  }

  #endCell({ result, time }: EventOf<'cell-end'>): void {
    const { state, exitCode, files, stdout, stderr, value, error } = result;
    this.#cell?.set({
      'codewright.cell.state': state,
      'codewright.cell.exit_code': exitCode,
      'codewright.cell.file_count': files.length,
    });
    this.#cell?.quote((content) => {
      const texts = Object.entries({ stdout, stderr, value, traceback: error?.traceback });
      return Object.fromEntries(
        texts.flatMap(([name, text]) =>
          text ? [[`codewright.cell.${name}`, content.text(text)]] : [],
        ),
      );
    });
    this.#cell?.end(outcomeOfCell(result), time);
    this.#cell = undefined;
  }

  #startCall(event: EventOf<'tool-call'>): void {
    const span = this.#begin(event);
    span.quote((content) => ({ 'gen_ai.tool.call.arguments': content.json(event.input) }));
    this.#calls.set(event.id, span);
    span.onEnding = () => this.#calls.delete(event.id);
  }

  #endCall(event: EventOf<'tool-result'>): void {
    // A call that a killed run left open has only a result: that its outcome is unknown.
    const span = this.#calls.get(event.id) ?? this.#begin(event);
    if ('output' in event) {
      span.quote((content) => ({ 'gen_ai.tool.call.result': content.json(event.output) }));
      span.end({ status: 'ok' }, event.time);
      return;
    }
    const outcome =
      event.error === OUTLIVED_CELL
        ? { status: 'aborted', errorType: 'aborted' }
        : { status: 'failed', errorType: span.thrown ?? 'ToolError' };
    span.end({ ...outcome, message: event.error }, event.time);
  }

  #begin({ id, tool, time }: EventOf<'tool-call' | 'tool-result'>): Span {
    const attributes = {
      ...this.#attributes,
      'gen_ai.operation.name': 'execute_tool',
      'gen_ai.tool.name': tool,
      'gen_ai.tool.call.id': id,
      'gen_ai.tool.type': 'function',
    };
    return (this.#cell ?? this.#run).child({ name: `execute_tool ${tool}`, attributes, time });
  }
}

/** A call that is denied never starts, so this event is all that shows of it. */
export function noteApproval(
  span: Span,
  event: EventOf<'approval-request' | 'approval-result'>,
): void {
  const call = { 'gen_ai.tool.name': event.tool, 'gen_ai.tool.call.id': event.id };
  if (event.type === 'approval-request') {
    span.addEvent('codewright.approval.request', call, event.time);
  } else {
    const attributes = { ...call, 'codewright.approved': event.approved };
    span.addEvent('codewright.approval.result', attributes, event.time);
  }
}
