export type { Message } from './models/model.js';
export { type ScriptedModel, type ScriptedReply, scriptedModel } from './models/scripted-model.js';
