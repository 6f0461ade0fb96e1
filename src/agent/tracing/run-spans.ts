/** The spans of one agent's run, from its events: its model calls, its cells and their tool calls. */
import type { Attributes } from '@opentelemetry/api';
import { normaliseLanguage } from '../../core/language.js';
import { OUTLIVED_CELL } from '../../kernel/tool-calls.js';
import { addUsage, noUsage, type Usage } from '../../models/model.js';
import type { AgentEvent } from '../../runs/events.js';
import { type Outcome, outcomeOfCell, type Span } from './span.js';

type EventOf<Type> = Extract<AgentEvent, { type: Type }>;

const FINISH_REASONS = {
  complete: 'stop',
  length: 'length',
  filtered: 'content_filter',
  malformed: 'error',
};

/**
 * Makes the spans under a run's own. No event announces a model call, but the loop makes it as soon
 * as the step before has ended. So its span is made at the first sign of it, and dated back to then.
 */
export class RunSpans {
  readonly span: Span;
  /** Those that are under way, by id. */
  readonly calls = new Map<string, Span>();
  readonly #attributes: { common: Attributes; model: Attributes };
  readonly #above: RunSpans | undefined;
  /** With that of the runs nested in it, and without what it had spent before it was resumed. */
  readonly #usage = noUsage();
  #cell: Span | undefined;
  #chat: Span | undefined;
  /** Undefined while a resumed run finishes its step, which is none of the model's time. */
  #idleSince: number | undefined;
  #isChatNext = false;

  constructor(span: Span, attributes: { common: Attributes; model: Attributes }, above?: RunSpans) {
    this.span = span;
    this.#attributes = attributes;
    this.#above = above;
  }

  add(event: AgentEvent): void {
    const { type, time } = event;
    if (type === 'run-start') this.#start(event);
    else if (type === 'text-delta') {
      this.#chat ??= this.#beginChat(time, { hasText: true });
      if (event.restart) this.#chat.addEvent('codewright.retry', {}, time);
    } else if (type === 'reply') this.#endChat(event);
    else if (type === 'summary' || type === 'model-usage') this.#noteSpending(event);
    else if (type === 'cell-start') this.#startCell(event);
    else if (type === 'cell-end') this.#endCell(event);
    else if (type === 'tool-call') {
      const call = this.#beginCall(event);
      call.quote((content) => ({ 'gen_ai.tool.call.arguments': content.json(event.input) }));
    } else if (type === 'tool-result') this.#endCall(event);
    else if (type === 'handoff') {
      this.span.addEvent('codewright.handoff', { 'gen_ai.agent.name': event.to }, time);
    } else if (type === 'run-end') this.#end(event);
    else if (type !== 'output' && type !== 'display') noteApproval(this.#cell ?? this.span, event);
  }

  /** For a run that is ending. A model call that failed before its first word shows too. */
  finish({ errorType }: Outcome, time: number): void {
    this.span.set(usageAttributes(this.#usage));
    if (!errorType || this.span.hasOpenChildren) return;
    if (this.#isChatNext || errorType.startsWith('model-')) this.#beginChat(time);
  }

  #start({ backend, resumed, task, time }: EventOf<'run-start'>): void {
    this.#idleSince = resumed ? undefined : time;
    this.#isChatNext = !resumed;
    this.span.set({ 'codewright.sandbox.backend': backend, 'codewright.run.resumed': resumed });
    this.span.quote((content) => ({ 'gen_ai.input.messages': content.messages(task) }));
  }

  #end({ result: { status, answer, steps } }: EventOf<'run-end'>): void {
    this.#isChatNext = false;
    this.span.set({ 'codewright.run.steps': steps });
    if (status === 'answered') this.span.quoteOutput(answer);
    const gaveUp = status === 'step-limit' || status === 'budget';
    // Not at the event's time: a run that had ended already gives its last event again.
    this.span.end({ status, errorType: gaveUp ? status : undefined });
  }

  #beginChat(now: number, { hasText = false } = {}): Span {
    const { model } = this.#attributes;
    const time = this.#idleSince ?? now;
    const name = `chat ${model['gen_ai.request.model']}`;
    const attributes = { ...model, 'gen_ai.operation.name': 'chat', 'gen_ai.request.stream': true };
    const span = this.span.child({ name, attributes, time, isClient: true });
    if (hasText && this.#idleSince !== undefined) {
      span.set({ 'gen_ai.response.time_to_first_chunk': (now - time) / 1000 });
    }
    return span;
  }

  #endChat({ step, text, calls, finish, usage, time }: EventOf<'reply'>): void {
    const span = this.#chat ?? this.#beginChat(time);
    const reason = calls && finish === 'complete' ? 'tool_call' : FINISH_REASONS[finish];
    span.set({ 'gen_ai.response.finish_reasons': [reason], 'codewright.step': step });
    span.set(usageAttributes(usage));
    span.quoteOutput(text, reason);
    span.end({ status: 'ok' }, time);

    this.#chat = undefined;
    this.#idleSince = time;
    this.#isChatNext = false;
    this.#count(usage);
  }

  /** A model call that is no step: one that made a summary, or one that a tool made. */
  #noteSpending(event: EventOf<'summary' | 'model-usage'>): void {
    const { usage, time } = event;
    if (event.type === 'summary') {
      const span = this.#beginChat(time);
      span.set({ ...usageAttributes(usage), 'codewright.summary': true });
      span.end({ status: 'ok' }, time);
      this.#idleSince = time;
    } else {
      const attributes = { ...usageAttributes(usage), 'gen_ai.request.model': event.model };
      this.calls.get(event.callId)?.addEvent('codewright.model_usage', attributes, time);
    }
    this.#count(usage);
  }

  #count(usage: Usage): void {
    for (let run: RunSpans | undefined = this; run; run = run.#above) addUsage(run.#usage, usage);
  }

  #startCell({ step, cell, language: tag, code, time }: EventOf<'cell-start'>): void {
    // The tag is whatever the model wrote after the fence.
    const language = normaliseLanguage(tag) ?? 'other';
    const attributes = {
      ...this.#attributes.common,
      'codewright.step': step,
      'codewright.cell.number': cell,
      'codewright.cell.language': language,
    };
    this.#isChatNext = false;
    this.#cell = this.span.child({ name: `cell ${language}`, attributes, time });
    this.#cell.quote((content) => ({ 'codewright.cell.code': content.text(code) }));
  }

  #endCell({ result, time }: EventOf<'cell-end'>): void {
    const { state, exitCode, files, stdout, stderr, value, error } = result;
    this.#cell?.set({
      'codewright.cell.state': state,
      'codewright.cell.exit_code': exitCode,
      'codewright.cell.file_count': files.length,
    });
    const texts = { stdout, stderr, value, traceback: error?.traceback };
    for (const [name, text] of Object.entries(texts)) {
      if (text)
        this.#cell?.quote((content) => ({ [`codewright.cell.${name}`]: content.text(text) }));
    }
    this.#cell?.end(outcomeOfCell(result), time);

    this.#cell = undefined;
    this.#idleSince = time;
    this.#isChatNext = !result.answer;
  }

  #beginCall({ id, tool, time }: EventOf<'tool-call' | 'tool-result'>): Span {
    const attributes = {
      ...this.#attributes.common,
      'gen_ai.operation.name': 'execute_tool',
      'gen_ai.tool.name': tool,
      'gen_ai.tool.call.id': id,
      'gen_ai.tool.type': 'function',
    };
    const span = (this.#cell ?? this.span).child({
      name: `execute_tool ${tool}`,
      attributes,
      time,
    });
    this.calls.set(id, span);
    span.onEnding = () => this.calls.delete(id);
    return span;
  }

  #endCall(event: EventOf<'tool-result'>): void {
    // A call that a killed run left open has only a result: that its outcome is unknown.
    const span = this.calls.get(event.id) ?? this.#beginCall(event);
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
}

/** A call that is denied never starts, so this event is all that shows of it. */
export function noteApproval(span: Span, event: EventOf<`approval-${string}`>): void {
  const attributes = {
    'gen_ai.tool.name': event.tool,
    'gen_ai.tool.call.id': event.id,
    ...('approved' in event && { 'codewright.approved': event.approved }),
  };
  span.addEvent(`codewright.${event.type.replace('-', '.')}`, attributes, event.time);
}

function usageAttributes(usage: Usage): Attributes {
  return {
    'gen_ai.usage.input_tokens': usage.inputTokens,
    'gen_ai.usage.output_tokens': usage.outputTokens,
    'gen_ai.usage.cache_read.input_tokens': usage.cachedInputTokens,
    'gen_ai.usage.cache_creation.input_tokens': usage.cacheWriteTokens,
    'gen_ai.usage.reasoning.output_tokens': usage.reasoningTokens,
  };
}
