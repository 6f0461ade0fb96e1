/**
 * A model writing a tool, as a run in a journal: it nests, pauses and resumes as an agent's does.
 */

import { abortable } from '../core/timing.js';
import { CallControl } from '../kernel/call-control.js';
import { type CellResult, notRun } from '../kernel/cell-result.js';
import { denialOf } from '../kernel/mediator.js';
import { type Message, noUsage, type Reply, type Usage } from '../models/model.js';
import { CallGate } from '../runs/call-gate.js';
import { callNamer } from '../runs/call-ids.js';
import { type Caller, isOverBudget, Paused } from '../runs/caller.js';
import type { EventBody, Origin } from '../runs/events.js';
import { journalledReply } from '../runs/journalled-reply.js';
import type { Tool } from '../tools/tool.js';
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
    return this.#place.caller.journal.state.of(this.#place.origin.runId);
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
    const journalled = this.#past?.cells.get(place.cell)?.result?.answer?.value;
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
    const { journal } = caller;
    let failure: { error: unknown } | undefined;
    const tool: Tool = {
      name: REGISTER_TOOL,
      description: '',
      needsApproval: workshop.needsApproval,
      execute: () =>
        register(workshop, candidate, signal).catch((error: unknown) => {
          failure = { error };
          throw error;
        }),
    };
    const input = approvalInputOf(candidate);
    const call = { tool, name: REGISTER_TOOL, given: input, input, control: new CallControl() };
    const id = callNamer(origin.runId, 0, this.attempts)(call);

    const gate = new CallGate();
    gate.attach({
      runId: origin.runId,
      caller: { ...caller, onApproval: workshop.onApproval ?? caller.onApproval },
      emit: (event) => this.#emit(event),
      signal,
      isInterrupted: () => signal.aborted,
      toolTimeoutMs: Number.POSITIVE_INFINITY,
    });
    const approvals = await gate.settle([{ id, call }]).finally(() => gate.detach());
    if (failure) throw failure.error;
    if (approvals.length > 0) throw new Paused(approvals);

    const { result, decision } = journal.state.calls.get(id) ?? {};
    if (result && 'output' in result && isReport(result.output)) return result.output;
    const message =
      result && 'error' in result
        ? result.error
        : denialOf(REGISTER_TOOL, decision?.reason).message;
    return { ...reportOf(candidate, 'denied'), errors: [{ rule: 'approval', message }] };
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
