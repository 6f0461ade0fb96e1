import { useEffect, useRef, useState } from 'preact/hooks';
import { formatBytes } from '../../core/text.js';
import type { Limits } from '../../server/options.js';
import { get, startRun, useAction } from '../client.js';
import { Button, Problem } from '../parts.js';

const EXAMPLE = 'Plot the monthly totals in sales.csv, and name the best month.';

/** Asks a task, with files. Without a `conversation` it begins one. */
export function Composer({ conversation }: { conversation?: string }) {
  const [files, setFiles] = useState<File[]>([]);
  const { submit, isBusy, error } = useAction();
  const [field, picker] = [useRef<HTMLTextAreaElement>(null), useRef<HTMLInputElement>(null)];
  useEffect(() => void (conversation || field.current?.focus()), []);

  function attach(chosen: FileList | null | undefined): void {
    setFiles([...new Map([...files, ...(chosen ?? [])].map((file) => [file.name, file])).values()]);
  }
  async function start(form: FormData): Promise<void> {
    // A browser that is refused in the middle of an upload reports only a broken connection.
    const { uploadMb } = await get<Limits>('limits');
    if (files.reduce((sum, { size }) => sum + size, 0) > uploadMb * 2 ** 20) {
      const advice = 'Remove some, or start it with --upload.';
      throw new Error(`The files are over this server's limit of ${uploadMb} MB. ${advice}`);
    }
    const id = conversation ?? `web-${crypto.getRandomValues(new BigUint64Array(1))}`;
    form.set('conversation', id);
    for (const file of files) form.append('file', file);
    await startRun('runs', form);
  }

  return (
    <form
      class="composer"
      onSubmit={submit(start)}
      onDragOver={(event) => event.preventDefault()}
      onDrop={(event) => {
        if (!event.dataTransfer?.files.length) return;
        event.preventDefault();
        attach(event.dataTransfer.files);
      }}
    >
      <textarea
        ref={field}
        name="task"
        required
        rows={conversation ? 2 : 5}
        aria-label={conversation ? 'Follow-up' : 'Task'}
        placeholder={conversation ? 'Ask a follow-up…' : EXAMPLE}
        onKeyDown={({ key, ctrlKey, metaKey, currentTarget }) => {
          if (key === 'Enter' && (ctrlKey || metaKey)) currentTarget.form?.requestSubmit();
        }}
      />
      <div class="row">
        <Button onClick={() => picker.current?.click()}>Attach files</Button>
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
        {files.map((file, index) => (
          <Button key={file.name} class="chip" onClick={() => setFiles(files.toSpliced(index, 1))}>
            <span class="hidden">Remove </span>
            {file.name} <span class="quiet">{formatBytes(file.size)}</span> ×
          </Button>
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
