/** What kind of failure a {@link CodewrightError} is. Later releases may add codes. */
export type ErrorCode =
  /** An option or an argument is unknown, of the wrong type, or at odds with another. */
  | 'invalid-option'
  /** `codewright.yaml` has a mistake. The message gives its line. */
  | 'invalid-config'
  /** A file was read, but what it holds is not what it should be. */
  | 'invalid-file'
  /** A tool's name, schema or code cannot be used. */
  | 'invalid-tool'
  /** A value has no form that can be sent to a kernel or stored. */
  | 'invalid-value'
  /** A workflow's phases do not make a graph that can run. */
  | 'invalid-workflow'
  /** A workflow's input does not match its schema. */
  | 'invalid-input'
  /** Something is larger than its stated limit. */
  | 'limit-exceeded'
  /** A file cannot be found, read or written. */
  | 'file-error'
  /** The sandbox, kernel, agent, store or server has been closed. */
  | 'closed'
  /** An optional package is not installed. The message gives the command. */
  | 'missing-dependency'
  /** The backend cannot run on this machine, or lacks a capability that was required. */
  | 'backend-unavailable'
  /** The backend cannot do what an option asks. Another backend may. */
  | 'backend-unsupported'
  /** A path cannot be mounted or used as the working folder. */
  | 'mount-failed'
  /** A kernel could not be started, or broke the protocol. */
  | 'sandbox-failed'
  /** A Python package could not be installed. */
  | 'package-failed'
  /** This needs a `store`, and none was given. */
  | 'store-required'
  /** The store cannot be opened, read or written. */
  | 'store-failed'
  /** A snapshot or a saved state is not whole. */
  | 'state-damaged'
  /** The saved state of that step is no longer kept. */
  | 'state-gone'
  /** No run has that id. */
  | 'run-not-found'
  /** A run has that id already. */
  | 'run-exists'
  /** Another process, or another call, is working on that run or conversation. */
  | 'run-busy'
  /** The run belongs to another agent, workflow or conversation. */
  | 'run-mismatch'
  /** The run has no such step to start from. */
  | 'step-not-found'
  /** No call with that id waits for a decision. */
  | 'approval-not-found'
  /** The folder of saved tools cannot be read or written. */
  | 'registry-failed'
  /** No tool has that name or version. */
  | 'tool-not-found'
  /** A saved tool's file was changed after it was tested. */
  | 'tool-edited'
  /** A predefined tool cannot be deleted. */
  | 'tool-protected'
  /** The workflow no longer matches the run that is being resumed. */
  | 'workflow-changed'
  /** Temporal cannot be reached, or refused the run. */
  | 'engine-failed'
  /** The server cannot listen on that address. */
  | 'listen-failed'
  /** An MCP server cannot be started or reached. */
  | 'mcp-failed'
  /** The model cannot be reached or found. */
  | 'model-unavailable'
  /** The provider refused the key. */
  | 'model-auth'
  /** The provider's quota or rate limit is used up. */
  | 'model-quota'
  /** The conversation is too long for the model. */
  | 'model-context'
  /** The model's call failed in another way. */
  | 'model-failed';

/** Misuse, or a failure of the infrastructure. The code's own failures are results, never this. */
export class CodewrightError extends Error {
  override readonly name = 'CodewrightError';
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
  }
}

/** The message of anything that was thrown. */
export function messageOf(thrown: unknown): string {
  if (typeof thrown === 'object' && thrown !== null && 'message' in thrown) {
    return String(thrown.message) || String(thrown);
  }
  return String(thrown);
}

/** The `code` of a system error, such as `ENOENT`. */
export function systemCodeOf(thrown: unknown): string | undefined {
  const hasCode = typeof thrown === 'object' && thrown !== null && 'code' in thrown;
  return hasCode && typeof thrown.code === 'string' ? thrown.code : undefined;
}

/** Loads an optional package. If it is missing, the error gives the command that installs it. */
export async function importOptional<Module>(
  load: () => Promise<Module>,
  { install, neededBy, otherwise }: { install: string; neededBy: string; otherwise?: string },
): Promise<Module> {
  try {
    return await load();
  } catch (cause) {
    const problem =
      systemCodeOf(cause) === 'ERR_MODULE_NOT_FOUND'
        ? 'is not installed'
        : `failed to load (${messageOf(cause)})`;
    const advice = [`Run \`npm install ${install}\`.`, otherwise].filter(Boolean).join(' ');
    const message = `${neededBy} needs a package that ${problem}. ${advice}`;
    throw new CodewrightError('missing-dependency', message, { cause });
  }
}
