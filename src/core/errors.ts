/** What kind of failure a {@link CodewrightError} is. Later releases may add codes. */
export type ErrorCode =
  | 'invalid-option'
  | 'invalid-tool'
  | 'invalid-value'
  | 'limit-exceeded'
  | 'file-error'
  | 'closed'
  | 'missing-dependency'
  | 'backend-unavailable'
  | 'sandbox-failed'
  | 'package-failed'
  | 'store-failed'
  | 'state-damaged'
  | 'state-gone'
  | 'run-not-found'
  | 'run-busy'
  | 'registry-failed'
  | 'tool-not-found'
  | 'tool-edited'
  | 'workflow-changed'
  | 'engine-failed'
  | 'mcp-failed'
  | 'model-unavailable'
  | 'model-auth'
  | 'model-quota'
  | 'model-context'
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
