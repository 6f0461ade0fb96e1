import type { Attributes } from '@opentelemetry/api';
import { addUsage, noUsage, type Usage } from '../../models/model.js';
import { apiKeyOf } from '../../models/open-model.js';
import type { AgentEvent } from '../../runs/events.js';
import type { Work } from '../../runs/journal.js';
import { type Delegate, modelsOf } from '../team.js';
import type { Content } from './attributes.js';
import { modelAttributes } from './attributes.js';
import type { Opening, Outcome, Span } from './span.js';
import { CellSpans, ChatSpans, noteApproval, usageAttributes } from './step-spans.js';

/** What is known of an agent's run as it begins. */
export interface Heading {
  runId: string;
  agent?: string | undefined;
  model: string;
  time: number;
}

interface OpenRun {
  span: Span;
  chats: ChatSpans;
  cells: CellSpans;
  above: OpenRun | undefined;
  /** With that of the runs nested in it, and without what it had spent before it was resumed. */
  usage: Usage;
}

/** Makes the spans of agents' runs, nested as the runs are, from their events. */
export class RunSpans {
  readonly #content: Content | undefined;
  readonly #conversation: string | undefined;
  readonly #runs = new Map<string, OpenRun>();
  readonly #baseUrls = new Map<string, string>();

  constructor(content: Content | undefined, conversation?: string) {
    this.#content = content;
    this.#conversation = conversation;
  }

  /** Takes note of an agent that is about to run, and of those that it can reach. */
  meet(agent: Delegate): void {
    const models = modelsOf(agent);
    this.#content?.hide(models.map(apiKeyOf));
    for (const model of models) {
      if (typeof model !== 'object' || 'specificationVersion' in model) continue;
      this.#baseUrls.set(model.name, model.baseUrl);
    }
  }

  /** Runs a tool with its call's span as the active one, so that its own spans go under that. */
  around<Result>(work: Work, perform: () => Result): Result {
    const span = work.kind === 'call' && this.#runs.get(work.runId)?.cells.call(work.id);
    return span ? span.enter(perform) : perform();
  }

  /** Begins a run's span, which `start` puts in its place. */
  begin(heading: Heading, start: (opening: Opening) => Span, above?: OpenRun): Span {
    const { runId, agent, model, time } = heading;
    const common: Attributes = {
      'codewright.run.id': runId,
      ...(agent && { 'gen_ai.agent.name': agent }),
      ...(this.#conversation && { 'gen_ai.conversation.id': this.#conversation }),
    };
    const withModel = { ...common, ...modelAttributes(model, this.#baseUrls.get(model)) };
    const span = start({
      name: agent ? `invoke_agent ${agent}` : 'invoke_agent',
      attributes: { ...withModel, 'gen_ai.operation.name': 'invoke_agent' },
      time,
    });

    const chats = new ChatSpans(span, withModel);
    const run = { span, chats, cells: new CellSpans(span, common), above, usage: noUsage() };
    if (span.isOpen) this.#runs.set(runId, run);
    span.onEnding = (outcome, endTime) => {
      this.#runs.delete(runId);
      span.set(usageAttributes(run.usage));
      chats.showSilentCall(outcome, endTime);
    };
    return span;
  }

  /** Ends the span of a run that threw, of which no event tells. */
  cutOff(runId: string, outcome: Outcome): void {
    this.#runs.get(runId)?.span.end(outcome);
  }

  /**
   * `outer` takes a run that no agent's run is above, and decisions that come before a run does.
   */
  add(event: AgentEvent, outer: Span): void {
    if (event.type === 'run-start' && !this.#runs.has(event.runId)) {
      const above = this.#runs.get(event.parentId ?? '');
      // A nested run has the id of its call. That of a handoff has ended by now.
      const parent = above?.cells.call(event.runId) ?? above?.span ?? outer;
      this.begin(event, (opening) => parent.child(opening), above);
    }

    const run = this.#runs.get(event.runId);
    if (!run) {
      if (event.type === 'approval-result') noteApproval(outer, event);
      return;
    }
    run.chats.add(event);
    run.cells.add(event);
    addToRun(run, event);
  }
}

function addToRun(run: OpenRun, event: AgentEvent): void {
  const { span } = run;
  switch (event.type) {
    case 'run-start':
      span.set({
        'codewright.sandbox.backend': event.backend,
        'codewright.run.resumed': event.resumed,
      });
      span.quote((content) => ({ 'gen_ai.input.messages': content.messages(event.task) }));
      return;
    case 'reply':
      for (let each: OpenRun | undefined = run; each; each = each.above) {
        addUsage(each.usage, event.usage);
      }
      return;
    case 'handoff':
      span.addEvent('codewright.handoff', { 'gen_ai.agent.name': event.to }, event.time);
      return;
    case 'run-end': {
      const { status, answer, steps } = event.result;
      span.set({ 'codewright.run.steps': steps });
      if (status === 'answered') {
        span.quote((content) => ({ 'gen_ai.output.messages': content.messages(answer, 'stop') }));
      }
      const gaveUp = status === 'step-limit' || status === 'budget';
      // A run that had ended already gives its last event again, with the time that it had then.
      span.end({ status, errorType: gaveUp ? status : undefined });
    }
  }
}
