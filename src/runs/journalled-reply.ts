import { addUsage, type Message, type Model, type Reply, type Usage } from '../models/model.js';
import type { EventBody } from './events.js';

/** One step's call of a model. */
export interface ModelCall {
  step: number;
  messages: Message[];
  signal: AbortSignal;
  /** Each is charged for the reply. */
  accounts: readonly { usage: Usage }[];
  emit(event: EventBody): void;
}

/** Asks a model, passes its text on as that comes, and journals the reply. */
export async function journalledReply(model: Model, call: ModelCall): Promise<Reply> {
  const { step, messages, signal, accounts, emit } = call;
  const reply = await model.reply({
    messages,
    signal,
    onText: (text) => emit({ type: 'text-delta', step, text }),
    onRetry: () => emit({ type: 'text-delta', step, text: '', restart: true }),
  });
  for (const { usage } of accounts) addUsage(usage, reply.usage);
  emit({ type: 'reply', step, ...reply });
  return reply;
}
