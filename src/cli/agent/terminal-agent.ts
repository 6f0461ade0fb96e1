// FORWARD
export * from '../terminal-agent.js';
