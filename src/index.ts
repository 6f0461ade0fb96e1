/**
 * All that is here is supported for good. A type is exported if a function or callback takes or
 * gives it. That of a field is named through its owner, as in `Sandbox['limits']`.
 */
export { Agent } from './agent/agent.js';
export {
  type CodeConversationOptions,
  type CodeTool,
  type CodeToolOptions,
  type ConversationCodeTool,
  createCodeTool,
} from './agent/code-tool/code-tool.js';
export type { CodeToolResult } from './agent/code-tool/messages.js';
export { type ModelToolOptions, modelTool } from './agent/model-tool.js';
export type { AgentOptions, AgentToolOptions, ResumeOptions, RunOptions } from './agent/options.js';
export { type RunnerStreams, startRunner } from './backends/custom.js';
export type { SandboxOptions } from './backends/options.js';
export { createSandbox, type KernelOptions, type Sandbox } from './backends/sandbox.js';
export { type BlocksOptions, type BlocksResult, executeBlocks } from './code/execute-blocks.js';
export { type CodeBlock, extractCode } from './code/extract-code.js';
export type { Notebook } from './code/notebook/format.js';
export {
  type NotebookOptions,
  type NotebookResult,
  runNotebook,
} from './code/notebook/run-notebook.js';
export type { Config } from './config/config.js';
export { openTeam, type Team, type TeamOverrides } from './config/team.js';
export { CodewrightError, type ErrorCode } from './core/errors.js';
export type { Progress } from './core/progress.js';
export type { Backend, LaunchRequest, Link } from './kernel/backend.js';
export type { Decision, ToolCall, ToolResult } from './kernel/call-handler.js';
export type { CellResult, Display } from './kernel/cell-result.js';
export type { Output as CellOutput } from './kernel/cell-run.js';
export type { InputFile, OutputFile } from './kernel/files.js';
export type { CellOptions, Kernel, Snapshot } from './kernel/kernel.js';
export type { Changes } from './kernel/workspace/changes.js';
export type { Usage } from './models/model.js';
export type { ModelOption } from './models/open-model.js';
export type {
  AgentEvent,
  RunEvent as WorkflowEvent,
  RunResult,
  WorkflowResult,
} from './runs/events.js';
export { createMemory, type Memory, type Turn } from './runs/memory.js';
export type { PruneOptions, RunReader, RunStorage, RunSummary, RunWriter } from './runs/storage.js';
export { openStore, type Store, type StoredEvent, type StoreOptions } from './runs/store.js';
export { decodeEvent, encodeEvent } from './runs/stored-events.js';
export type { ValueStorage } from './runs/value-storage.js';
export {
  type AiSdkTool,
  type AiSdkToolSet,
  type AiSdkToolsOptions,
  aiSdkTools,
} from './tools/ai-sdk-tools.js';
export type { PythonTool } from './tools/tool.js';
export { type Tool, type ToolContext, tool } from './tools/tool.js';
export type { Tools } from './tools/tools-option.js';
export type { ToolSummary, ToolVersion } from './toolsmith/registry/catalogue.js';
export {
  openRegistry,
  type Registry,
  type RegistryOptions,
} from './toolsmith/registry/registry.js';
export type { ToolReport } from './toolsmith/report.js';
export type { TestCase } from './toolsmith/tester/test-case.js';
export {
  type CreateToolOptions,
  type ImproveToolOptions,
  type ToolSubmission,
  Toolsmith,
  type ToolsmithOptions,
} from './toolsmith/toolsmith.js';
export type { CodeFacts, ValidatorFinding, ValidatorRule } from './toolsmith/validator/options.js';
export { type CodeToolWorkflowOptions, codeToolWorkflow } from './workflow/code-tool.js';
export { type PhaseMethodOptions, phase } from './workflow/decorator.js';
export type { Engine, EngineOptions, EngineRequest } from './workflow/engine.js';
export { localEngine } from './workflow/local-engine.js';
export type {
  Channel,
  Discussion,
  ItemContext,
  OpenChannel,
  PhaseContext,
  PhaseView,
  Resource,
} from './workflow/phase.js';
export { type AnyWorkflow, type Workflow, workflow } from './workflow/workflow.js';
