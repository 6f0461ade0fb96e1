import { Paperclip, X } from 'lucide-preact';
import type { ComponentChildren } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { formatBytes, printable } from '../../core/text.js';
import type { Limits } from '../../server/options.js';
import { get, path, useAction } from '../client.js';
import { useDraft, useStarter } from '../drafts.js';
import { Button, Problem } from '../parts.js';

const MAX_FILES = 100;

interface ComposerProps {
  /** The name that its text and files are kept under until they are sent. */
  draft: string;
  label: string;
  placeholder?: string;
  /** Without one, it begins a conversation, and goes to that. */
  conversation?: string | undefined;
  from?: { runId: string; step?: number; before?: true } | undefined;
  /** Nothing new can be sent now. */
  isBlocked?: boolean;
  onSent?(): void;
  /** Set for a message that is being edited. */
  onClose?(): void;
  /** More buttons. */
  children?: ComponentChildren;
}

/** Where a message is written, and its files are attached. */
export function Composer(props: ComposerProps) {
  const { draft, label, conversation, from, onClose } = props;
  const [text = '', setText] = useDraft<string>(`${draft} text`);
  const [files = [], setFiles] = useDraft<File[]>(`${draft} files`);
  const { start, wasSent } = useStarter(draft);
  const [sending, attaching] = [useAction(), useAction()];
  const [field, picker] = [useRef<HTMLTextAreaElement>(null), useRef<HTMLInputElement>(null)];
  // On a phone, the keyboard would cover the page.
  const hasKeyboard = matchMedia('(pointer: fine)').matches || !navigator.maxTouchPoints;
  const focus = () => field.current?.focus({ preventScroll: true });
  useEffect(() => void ((hasKeyboard || onClose) && focus()), []);
  // The button that had the focus, such as Stop or Resume, has gone.
  useEffect(
    () =>
      void (
        hasKeyboard &&
        document.activeElement === document.body &&
        !getSelection()?.toString() &&
        focus()
      ),
    [props.isBlocked],
  );

  const content = [
    text,
    from,
    files.map(({ name, size, lastModified }) => [name, size, lastModified]),
  ];
  const isBlocked = attaching.isBusy || (props.isBlocked === true && !wasSent(content));

  function attach(chosen: FileList | null | undefined): void {
    const added = [...(chosen ?? [])];
    const others = files.filter(({ name }) => !added.some((file) => file.name === name));
    void attaching.act(async () => {
      await checkLimits([...others, ...added]);
      setFiles([...others, ...(await Promise.all(added.map(copyOf)))]);
    });
  }

  function discard(): void {
    setText(undefined);
    setFiles(undefined);
    onClose?.();
  }

  async function run(): Promise<void> {
    if (isBlocked || !text.trim()) return;
    const { runId } = await start('runs', content, (key) => {
      const form = new FormData();
      form.set('task', text);
      form.set('conversation', conversation ?? `web-${key}`);
      if (from) form.set('from', JSON.stringify(from));
      for (const file of files) form.append('file', file);
      return form;
    });
    discard();
    props.onSent?.();
    if (conversation === undefined) location.hash = path`/runs/${runId}`;
  }

  return (
    <form
      class="composer"
      onSubmit={sending.submit(run)}
      onDragOver={(event) => event.preventDefault()}
      onDrop={(event) => {
        if (!event.dataTransfer?.files.length) return;
        event.preventDefault();
        attach(event.dataTransfer.files);
      }}
    >
      {files.length > 0 && (
        <div class="row">
          {files.map((file, index) => (
            <Button
              key={file.name}
              class="chip"
              onClick={() => setFiles(files.toSpliced(index, 1))}
            >
              <span class="hidden">Remove </span>
              <span class="line">{printable(file.name)}</span>{' '}
              <span class="quiet">{formatBytes(file.size)}</span> <X />
            </Button>
          ))}
        </div>
      )}
      <textarea
        ref={field}
        rows={1}
        aria-label={label}
        placeholder={props.placeholder}
        value={text}
        readOnly={sending.isBusy}
        onInput={({ currentTarget }) => setText(currentTarget.value || (onClose && ''))}
        onPaste={(event) => {
          // A spreadsheet puts a picture of its cells there too.
          const { files, types = [] } = event.clipboardData ?? {};
          if (files?.length && !types.includes('text/plain')) attach(files);
        }}
        onKeyDown={(event) => {
          const { key, shiftKey, ctrlKey, metaKey, isComposing, currentTarget } = event;
          const sends = ctrlKey || metaKey || (hasKeyboard && !shiftKey);
          if (key !== 'Enter' || isComposing || !sends) return;
          event.preventDefault();
          currentTarget.form?.requestSubmit();
        }}
      />
      <div class="row">
        <Button class="plain" onClick={() => picker.current?.click()}>
          <Paperclip /> Attach files
        </Button>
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
        <span class="grow" />
        {props.children}
        {onClose && <Button onClick={discard}>Cancel</Button>}
        <button
          type="submit"
          class="primary"
          aria-disabled={sending.isBusy || isBlocked || !text.trim()}
        >
          {sending.isBusy && files.length > 0 ? 'Uploading…' : 'Run'}
        </button>
      </div>
      <Problem error={attaching.error ?? sending.error} />
    </form>
  );
}

/** A browser that is refused in the middle of an upload reports only a broken connection. */
async function checkLimits(files: File[]): Promise<void> {
  if (files.length > MAX_FILES) {
    throw new Error(`A message may have ${MAX_FILES} files. Put them in one archive.`);
  }
  const { uploadMb } = await get<Limits>('limits');
  if (files.reduce((sum, { size }) => sum + size, 0) <= uploadMb * 2 ** 20) return;
  throw new Error(
    `That was not attached, as this server takes ${uploadMb} MB with a message. Attach less.`,
  );
}

/** One that can still be sent once the file has changed or gone. */
async function copyOf(file: File): Promise<File> {
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Error(`${file.name} cannot be read. If it is a folder, attach it as an archive.`);
  });
  return new File([bytes], file.name, { lastModified: file.lastModified });
}
