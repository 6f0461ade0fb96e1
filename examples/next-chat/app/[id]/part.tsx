import type {
  ChatAddToolApproveResponseFunction,
  DynamicToolUIPart,
  FileUIPart,
  UIDataTypes,
  UIMessage,
} from 'ai';
import type { CodeOutput } from 'codewright/ui';

export type Message = UIMessage<
  { status: string },
  UIDataTypes,
  { run_code: { input: { language: string; code: string }; output: CodeOutput } }
>;

type Decide = ChatAddToolApproveResponseFunction | undefined;

export function Part({ part, decide }: { part: Message['parts'][number]; decide: Decide }) {
  switch (part.type) {
    case 'text':
      return <p>{part.text}</p>;
    case 'file':
      return <Attachment file={part} />;
    case 'dynamic-tool':
      return <Action call={part} decide={decide} />;
    case 'tool-run_code':
      return (
        <section className="code">
          <pre>{part.input?.code}</pre>
          {part.output?.text && <pre className="output">{part.output.text}</pre>}
        </section>
      );
    default:
      return null;
  }
}

function Attachment({ file }: { file: FileUIPart }) {
  const name = file.filename ?? String(file.providerMetadata?.codewright?.name);
  // Not next/image, which would fetch it without the user's cookie.
  if (file.mediaType.startsWith('image/')) return <img src={file.url} alt={name} />;
  return (
    <a href={file.url} download={name}>
      {name}
    </a>
  );
}

const ENDINGS: Partial<Record<DynamicToolUIPart['state'], string>> = {
  'output-available': 'Done.',
  'output-denied': 'Denied.',
};

/** A call that needs the user's approval. */
function Action({ call, decide }: { call: DynamicToolUIPart; decide: Decide }) {
  return (
    <section className="action">
      <strong>{call.toolName}</strong>
      <pre>{JSON.stringify(call.input, null, 2)}</pre>
      {call.state === 'approval-requested' && decide ? (
        <div>
          <button type="button" onClick={() => decide({ id: call.approval.id, approved: true })}>
            Approve
          </button>{' '}
          <button type="button" onClick={() => decide({ id: call.approval.id, approved: false })}>
            Deny
          </button>
        </div>
      ) : (
        <p className="note">{call.errorText ?? ENDINGS[call.state]}</p>
      )}
    </section>
  );
}
