import type { Attributes } from '@opentelemetry/api';
import { callScopes } from '../../core/call-scope.js';
import { normaliseLanguage } from '../../core/language.js';
import { OUTLIVED_CELL } from '../../kernel/tool-calls.js';
import type { AgentEvent } from '../../runs/events.js';
import { outcomeOfCell } from './outcome.js';
import type { Span } from './span.js';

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
    callScopes.set(event.id, span.enter);
    span.onEnding = () => {
      this.#calls.delete(event.id);
      callScopes.delete(event.id);
    };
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
