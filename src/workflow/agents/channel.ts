import type { Agent } from '../../agent/agent.js';
import type { ChannelChange } from '../../runs/events.js';

/** What the agents of a phase share. */
export interface Channel {
  task: string;
  /** `from` is an agent's name, `check` or `user`. */
  messages: { from: string; text: string }[];
  status: 'pending' | 'working' | 'completed' | 'failed';
}

/** A channel that can be written to. Each change is an event of the run. */
export interface OpenChannel {
  /** As it stands now. */
  read(): Channel;
  post(from: string, text: string): void;
  setStatus(status: Channel['status']): void;
}

/** Agents that take turns. */
export interface Discussion {
  /** Each speaks once in an iteration, in this order. */
  agents: readonly Agent[];
  task: string;
  /** Asked after each turn. True completes the channel. Text is posted as the reason why not. */
  until(channel: Channel): boolean | string | Promise<boolean | string>;
  /** When these are spent, the channel has `failed`. Default: 10. */
  maxIterations?: number;
}

/** A new channel, which is `pending`. */
export function openChannel(task: string, onChange: (change: ChannelChange) => void): OpenChannel {
  const channel: Channel = { task, messages: [], status: 'pending' };
  onChange({ status: channel.status });
  return {
    read: () => structuredClone(channel),
    post(from, text) {
      channel.messages.push({ from, text });
      onChange({ status: channel.status, message: { from, text } });
    },
    setStatus(status) {
      channel.status = status;
      onChange({ status });
    },
  };
}
