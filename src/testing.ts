export { type ScriptedModel, type ScriptedReply, scriptedModel } from './models/scripted-model.js';
