import { useEffect, useRef, useState } from 'preact/hooks';
import { formatBytes } from '../../core/text.js';
import type { Limits } from '../../server/options.js';
import type { RunHeading } from '../../server/reports.js';
import { get, path, send, useAction } from '../client.js';
import { Problem } from '../parts.js';

/** Asks a task, with files. Without a `conversation` it begins one. */
export function Composer({ conversation }: { conversation?: string }) {
  const [task, setTask] = useState('');
  const [files, setFiles] = useState<File[]>([]);
  const { act, isBusy, error } = useAction();
  const [field, picker] = [useRef<HTMLTextAreaElement>(null), useRef<HTMLInputElement>(null)];
  useEffect(() => void (conversation || field.current?.focus()), []);

  function attach(chosen: FileList | null | undefined): void {
    setFiles([...new Map([...files, ...(chosen ?? [])].map((file) => [file.name, file])).values()]);
  }
  async function start(): Promise<void> {
    // A browser that is refused in the middle of an upload reports only a broken connection.
    const { uploadMb } = await get<Limits>('limits');
    if (files.reduce((sum, { size }) => sum + size, 0) > uploadMb * 2 ** 20) {
      throw new Error(
        `The files are over this server's limit of ${uploadMb} MB. Remove some, or start it with --upload.`,
      );
    }
    const form = new FormData();
    form.set('task', task);
    form.set(
      'conversation',
      conversation ?? `web-${crypto.getRandomValues(new BigUint64Array(1))}`,
    );
    for (const file of files) form.append('file', file);
    const { runId } = await send<RunHeading>('runs', form);
    location.hash = path`/runs/${runId}`;
  }

  return (
    <form
      class="composer"
      onSubmit={(event) => {
        event.preventDefault();
        void act(start);
      }}
      onDragOver={(event) => event.preventDefault()}
      onDrop={(event) => {
        if (!event.dataTransfer?.files.length) return;
        event.preventDefault();
        attach(event.dataTransfer.files);
      }}
    >
      <textarea
        ref={field}
        required
        rows={conversation ? 2 : 5}
        aria-label={conversation ? 'Follow-up' : 'Task'}
        placeholder={
          conversation
            ? 'Ask a follow-up…'
            : 'Plot the monthly totals in sales.csv, and name the best month.'
        }
        value={task}
        onInput={({ currentTarget }) => setTask(currentTarget.value)}
        onKeyDown={({ key, ctrlKey, metaKey, currentTarget }) => {
          if (key === 'Enter' && (ctrlKey || metaKey)) currentTarget.form?.requestSubmit();
        }}
      />
      <div class="row">
        <button type="button" onClick={() => picker.current?.click()}>
          Attach files
        </button>
        <input
          ref={picker}
          type="file"
          multiple
          hidden
          onChange={({ currentTarget }) => {
            attach(currentTarget.files);
            currentTarget.value = '';
          }}
        />
        {files.map((file) => (
          <button
            key={file.name}
            type="button"
            class="chip"
            onClick={() => setFiles(files.filter((each) => each !== file))}
          >
            <span class="hidden">Remove </span>
            {file.name} <span class="quiet">{formatBytes(file.size)}</span> ×
          </button>
        ))}
        <span class="grow" />
        <kbd class="quiet wide-only">Ctrl+Enter</kbd>
        <button type="submit" class="primary" aria-disabled={isBusy}>
          Run
        </button>
      </div>
      <Problem error={error} />
    </form>
  );
}
