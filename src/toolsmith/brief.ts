// FORWARD
export { feedbackOn, promptFor as briefFor, type ToolRequest as Commission } from './drafting.js';
