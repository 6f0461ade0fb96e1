/** The errors that this package throws. */

/** How the command and the server report an error. */
interface Reporting {
  /** Whether the request was wrong, so that the command exits with 2 and not 1. */
  isMisuse: boolean;
  httpStatus: 400 | 404 | 409 | 410 | 413 | 429 | 500 | 503;
}

const misuse = (httpStatus: Reporting['httpStatus']): Reporting => ({ isMisuse: true, httpStatus });
const failure = (httpStatus: Reporting['httpStatus'] = 500): Reporting => ({
  isMisuse: false,
  httpStatus,
});

/** Every error code. Each comment is that code's entry in the reference. */
export const ERRORS = {
  /** An option or an argument is unknown, of the wrong type, or at odds with another. */
  'invalid-option': misuse(400),
  /** `codewright.yaml` has a mistake. The message gives its line. */
  'invalid-config': misuse(400),
  /** A file was read, but it holds the wrong thing, such as a task set with a malformed line. */
  'invalid-file': misuse(400),
  /** A tool's name, schema or code cannot be used. */
  'invalid-tool': misuse(400),
  /** A value has no form that can be sent to a kernel or stored. */
  'invalid-value': failure(400),
  /** A workflow's phases do not make a graph that can run. */
  'invalid-workflow': misuse(400),
  /** A workflow's input does not match its schema. */
  'invalid-input': misuse(400),
  /** Something is larger than its stated limit. */
  'limit-exceeded': misuse(413),
  /** A file cannot be found, read or written. */
  'file-error': misuse(400),
  /** The sandbox, kernel, agent, store or server has been closed. */
  closed: failure(503),
  /** An optional package is not installed. The message gives the command. */
  'missing-dependency': failure(),
  /** The backend cannot run on this machine, or lacks a capability that was required. */
  'backend-unavailable': failure(),
  /** The backend cannot do what an option asks. Another backend may. */
  'backend-unsupported': misuse(400),
  /** A path cannot be mounted or used as the working folder. */
  'mount-failed': misuse(400),
  /** Changes were not applied, as one of their files has changed in the workspace meanwhile. */
  'workspace-conflict': failure(409),
  /** A kernel could not be started, or broke the protocol. */
  'sandbox-failed': failure(),
  /** A Python package could not be installed. */
  'package-failed': failure(),
  /** This needs a `store`, and none was given. */
  'store-required': misuse(400),
  /** The store cannot be opened, read or written. */
  'store-failed': failure(),
  /** A snapshot or a saved state is not whole. */
  'state-damaged': failure(),
  /** The saved state of that step is no longer kept. */
  'state-gone': failure(410),
  /** No run has that id. */
  'run-not-found': misuse(404),
  /** A run has that id already. */
  'run-exists': misuse(409),
  /** Another process, or another call, is working on that run or conversation. */
  'run-busy': failure(409),
  /** This process was out of touch with a shared store for longer than its lease, and has lost the run. */
  'run-lost': failure(409),
  /** A user of the server has used `limits.perUser.tokensPerDay`. */
  'tokens-spent': failure(429),
  /** The run belongs to another agent, workflow or conversation. */
  'run-mismatch': misuse(400),
  /** The run has no such step to start from. */
  'step-not-found': misuse(400),
  /** No call with that id waits for a decision. */
  'approval-not-found': misuse(400),
  /** The folder of saved tools cannot be read or written. */
  'registry-failed': failure(),
  /** No tool has that name or version. */
  'tool-not-found': misuse(404),
  /** A saved tool's file was changed after it was tested. */
  'tool-edited': failure(409),
  /** A predefined tool cannot be deleted. */
  'tool-protected': misuse(400),
  /** The workflow no longer matches the run that is being resumed. */
  'workflow-changed': failure(409),
  /** Temporal cannot be reached, or refused the run. */
  'engine-failed': failure(),
  /** The server cannot listen on that address. */
  'listen-failed': misuse(400),
  /** An MCP server cannot be started or reached. */
  'mcp-failed': failure(),
  /** The model cannot be reached or found. */
  'model-unavailable': failure(),
  /** The provider refused the key. */
  'model-auth': failure(),
  /** The provider's quota or rate limit is used up. */
  'model-quota': failure(),
  /** The conversation is too long for the model. */
  'model-context': failure(),
  /** The model refused the task, or the provider's filter stopped it. */
  'model-refused': failure(),
  /** The model's call failed in another way. */
  'model-failed': failure(),
};

/** What kind of failure a {@link CodewrightError} is. Later releases may add codes. */
export type ErrorCode = keyof typeof ERRORS;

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

/** For `catch`: an error with this code becomes undefined, and any other is thrown again. */
export function unless(code: ErrorCode): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof CodewrightError && error.code === code)) throw error;
    return undefined;
  };
}
