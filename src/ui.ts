export { type AgUiOptions, toAgUiResponse } from './ui/ag-ui.js';
export { type ChatHandlerOptions, createChatHandler } from './ui/chat-handler.js';
export type { StreamOptions } from './ui/event-stream.js';
export type { CodeOutput } from './ui/narrator.js';
export { toUIMessageResponse } from './ui/ui-messages.js';
