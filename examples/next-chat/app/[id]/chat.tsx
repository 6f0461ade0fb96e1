import { useChat } from '@ai-sdk/react';
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from 'ai';
import { type SubmitEvent, useRef } from 'react';
import { type Message, Part } from './part';

// The server has the history, so earlier uploads need not be sent again.
const transport = new DefaultChatTransport<Message>({
  prepareSendMessagesRequest: ({ id, messages }) => ({
    body: { id, messages: messages.slice(-1) },
  }),
});

export function Chat({ id, history }: { id: string; history: Message[] }) {
  const { messages, status, error, sendMessage, regenerate, addToolApprovalResponse } = useChat({
    id,
    transport,
    messages: history,
    resume: history.length > 0,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  });
  const text = useRef<HTMLInputElement>(null);
  const files = useRef<HTMLInputElement>(null);
  const isBusy = status === 'submitted' || status === 'streaming';

  function send(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    // Copied, as resetting the form empties its own list.
    const attached = new DataTransfer();
    for (const file of files.current?.files ?? []) attached.items.add(file);
    sendMessage({ text: text.current?.value ?? '', files: attached.files });
    event.currentTarget.reset();
  }

  // useChat's own `stop` would only stop listening.
  const stop = () => fetch(`/api/chat/${id}/stream`, { method: 'DELETE' });

  return (
    <main>
      {messages.map((message) => (
        <article key={message.id} className={message.role}>
          {message.parts.map((part, index) => (
            <Part
              key={index}
              part={part}
              decide={message === messages.at(-1) ? addToolApprovalResponse : undefined}
            />
          ))}
          {message.metadata?.status === 'stopped' && <p className="note">Stopped.</p>}
        </article>
      ))}
      {error && (
        <p role="alert">
          {error.message}{' '}
          <button type="button" onClick={() => regenerate()}>
            Try again
          </button>
        </p>
      )}
      <form onSubmit={send}>
        <input ref={files} type="file" accept=".csv" aria-label="CSV file" />
        <input ref={text} aria-label="Message" placeholder="Ask about your data" required />
        {isBusy && (
          <button type="button" onClick={stop}>
            Stop
          </button>
        )}
        <button type="submit" disabled={isBusy}>
          Send
        </button>
      </form>
    </main>
  );
}
