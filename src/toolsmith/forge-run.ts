/**
 * A model writing a tool, as a run in a journal: it nests, pauses and resumes as an agent's does.
 */

import { CallGate } from '../agent/durable/call-gate.js';
import { callNamer } from '../agent/durable/call-ids.js';
import { journalledReply } from '../agent/durable/journalled-reply.js';
import type { EventBody, Origin } from '../agent/events.js';
import { type Caller, isOverBudget, Paused } from '../agent/team/caller.js';
import { messageOf } from '../core/errors.js';
import { abortable } from '../core/timing.js';
import { type Message, noUsage, type Reply, type Usage } from '../models/model.js';
import { type CellResult, notRun } from '../sandbox/cell-result.js';
import type { CheckedCall } from '../sandbox/mediator.js';
import { briefFor, type Commission, feedbackOn } from './brief.js';
import { type Candidate, examine, register, reportOf } from './pipeline.js';
import { readDraft, type Written } from './read-draft.js';
import { isReport, summarise, type ToolReport } from './report.js';
import type { Workshop } from './workshop.js';

/** Where such a run stands in its tree. */
export interface Place {
  origin: Origin;
  caller: Caller;
  agent: string;
  signal: AbortSignal;
}

/** The call by which a registration is approved. */
export const REGISTER_TOOL = 'register_tool';

const REGISTER = { name: REGISTER_TOOL, description: '', execute() {} };

const refusal = (message: string): ToolReport => ({
  status: 'validation-failed',
  errors: [{ rule: 'reply', message }],
  warnings: [],
  tests: [],
});

/**
 * One request, from the first attempt to the last. Each attempt is a step, and its checking a cell.
 */
export class ForgeRun {
  attempts = 0;
  readonly usage: Usage;
  readonly #workshop: Workshop;
  readonly #commission: Commission;
  readonly #place: Place;

  constructor(workshop: Workshop, commission: Commission, place: Place) {
    this.#workshop = workshop;
    this.#commission = commission;
    this.#place = place;
    this.usage = { ...(this.#past?.usage ?? noUsage()) };
  }

  /** Throws {@link Paused} if it has to wait for approval. */
  async perform(): Promise<ToolReport | 'budget'> {
    const workshop = this.#workshop;
    const { backend } = await abortable(workshop.sandbox(), this.#place.signal);
    const about = {
      task: this.#commission.request,
      model: workshop.model().name,
      backend,
      agent: this.#place.agent,
    };
    this.#emit({ type: 'run-start', ...about, ...(this.#past && { resumed: true }) });

    const messages = await briefFor(workshop, this.#commission);
    let draft: Written = { code: '', tests: [] };
    for (;;) {
      const reply = await this.#nextReply(messages);
      if (!reply) return 'budget';
      draft = await readDraft(workshop, reply, { name: this.#commission.name, before: draft });

      const report = await this.#attempt(draft);
      const isOver =
        report.status === 'registered' ||
        report.status === 'denied' ||
        report.errors.some(({ rule }) => rule === 'edited');
      if (isOver || this.attempts >= workshop.maxAttempts) return report;
      messages.push({ role: 'assistant', content: reply.text || '(empty)' });
      messages.push({ role: 'user', content: feedbackOn(workshop, report.errors) });
    }
  }

  get #past() {
    return this.#place.caller.journal.past.of(this.#place.origin.runId);
  }

  #emit(event: EventBody): void {
    this.#place.caller.journal.emit(this.#place.origin, event);
  }

  async #nextReply(messages: Message[]): Promise<Reply | undefined> {
    const { caller, signal } = this.#place;
    const step = this.attempts + 1;
    const journalled = this.#past?.replies.get(step);
    if (!journalled && isOverBudget(caller)) return undefined;

    const reply =
      journalled ??
      (await journalledReply(this.#workshop.model(), {
        step,
        messages: [...messages],
        signal,
        accounts: [this, ...caller.accounts],
        emit: (event) => this.#emit(event),
      }));
    this.attempts = step;
    return reply;
  }

  async #attempt({ problem, ...written }: Written): Promise<ToolReport> {
    const { code, tests } = written;
    const workshop = this.#workshop;
    const place = { step: this.attempts, cell: this.attempts };
    const journalled = this.#past?.cells[place.cell - 1]?.result?.answer?.value;
    if (isReport(journalled)) return journalled;

    this.#emit({ type: 'cell-start', ...place, language: 'python', code });
    const { request, name = written.name, replaceTests, tests: users } = this.#commission;
    const origin = { kind: 'model', model: workshop.model().name, request } as const;
    const draft = { ...written, name, tests: [...users, ...tests], replaceTests, origin };
    const examined = problem
      ? refusal(problem)
      : await examine(workshop, draft, this.#place.signal);

    const report = 'status' in examined ? examined : await this.#registerOnce(examined);
    const result = cellResultOf(report);
    if (result.stdout) this.#emit({ type: 'output', stream: 'stdout', text: result.stdout });
    this.#emit({ type: 'cell-end', ...place, result });
    return report;
  }

  /** Registering is a tool call like any other, so it is approved and journalled like one. */
  async #registerOnce(candidate: Candidate): Promise<ToolReport> {
    const { caller, origin, signal } = this.#place;
    const workshop = this.#workshop;
    const gate = new CallGate({
      past: this.#past?.cells[this.attempts - 1],
      idOf: callNamer(origin.runId, 0, this.attempts),
      caller: { ...caller, onApproval: workshop.onApproval ?? caller.onApproval },
      emit: (event) => this.#emit(event),
    });
    const input = approvalInputOf(candidate);
    let hasStarted = false;
    const call: CheckedCall = {
      tool: REGISTER,
      name: REGISTER_TOOL,
      given: input,
      input,
      throwIfAborted: () => signal.throwIfAborted(),
      needsApproval: async () => workshop.needsApproval,
      execute: async (id) => {
        hasStarted = true;
        const started = performance.now();
        this.#emit({ type: 'tool-call', id, tool: REGISTER_TOOL, input });
        const output = await register(workshop, candidate, signal);
        this.#emit({
          type: 'tool-result',
          id,
          tool: REGISTER_TOOL,
          output,
          durationMs: performance.now() - started,
        });
        return output;
      },
    };

    try {
      const report = await abortable(gate.mediate(call), AbortSignal.any([signal, gate.signal]));
      return isReport(report) ? report : refusal('Its registration is not in the journal.');
    } catch (error) {
      if (hasStarted || signal.aborted) throw error;
      if (gate.isPaused) throw new Paused(gate.approvals);
      return {
        ...reportOf(candidate, 'denied'),
        errors: [{ rule: 'approval', message: messageOf(error) }],
      };
    } finally {
      gate.close();
    }
  }
}

/** What a person who approves a registration is shown. */
export function approvalInputOf({ tool, draft }: Candidate): object {
  return { name: tool.name, code: tool.source, tests: draft.tests };
}

function cellResultOf(report: ToolReport): CellResult {
  const problems = report.errors.map(({ line, message }) =>
    line ? `line ${line}: ${message}` : message,
  );
  const { error, ...failed } = notRun('error', report.status, problems.join('\n'));
  const answer = { value: report };
  if (report.status !== 'registered') return { ...failed, error, answer };
  return { ...failed, status: 'ok', exitCode: 0, stdout: `${summarise(report)}\n`, answer };
}
