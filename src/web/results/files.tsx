/** A run's files: to download, or shown as pictures and pages. */
import { useQuery } from '@tanstack/preact-query';
import { Download } from 'lucide-preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { formatBytes, printable } from '../../core/text.js';
import { path, request } from '../client.js';
import { Action } from '../parts.js';

/** A file, and the moment of a run that it is from. */
export interface RunFile {
  name: string;
  size?: number | undefined;
  runId: string;
  /** The nested run that had it. */
  part?: string | undefined;
  /** As this cell left it, or with 0 as it was given. Default: the latest. */
  cell?: number | undefined;
}

const PICTURE_TYPES: Record<string, string> = {
  png: 'image/png',
  jpg: 'image/jpeg',
  jpeg: 'image/jpeg',
  gif: 'image/gif',
  webp: 'image/webp',
  svg: 'image/svg+xml',
};
const MAX_SHOWN_BYTES = 30_000_000;
const MAX_CHIPS = 12;
const FRAME_PX = { least: 40, first: 420, most: 800 };

const extensionOf = (name: string) => /\.(\w+)$/.exec(name)?.[1]?.toLowerCase() ?? '';

/** Whether a file can be shown as a picture. */
export const isPicture = (name: string): boolean => Object.hasOwn(PICTURE_TYPES, extensionOf(name));

/** Whether a file can be shown as a page. */
export const isPage = (name: string): boolean => /^html?$/.test(extensionOf(name));

/** Its bytes. They have no type that a browser would run. */
export function fetchFile({ name, runId, part, cell }: RunFile): Promise<Blob> {
  const query = [part && path`run=${part}`, cell !== undefined && `cell=${cell}`].filter(Boolean);
  return request(`${path`runs/${runId}/files/${name}`}?${query.join('&')}`);
}

/** Has the browser save these bytes. */
export function save(name: string, data: Blob): void {
  const href = URL.createObjectURL(data);
  Object.assign(document.createElement('a'), { href, download: name.split('/').at(-1) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A button that downloads a file. */
export function FileButton({ file, kind = 'chip' }: { file: RunFile; kind?: string }) {
  const { name, size } = file;
  return (
    <Action
      class={kind}
      title={printable(name)}
      work={async () => save(name, await fetchFile(file))}
    >
      <Download />
      <span class="hidden">Download </span>
      <span class="line">{printable(name)}</span>{' '}
      {size !== undefined && <span class="quiet">{formatBytes(size)}</span>}
    </Action>
  );
}

/** The first few, with a button for the rest. */
export function Files({ files }: { files: RunFile[] }) {
  const [count, setCount] = useState(MAX_CHIPS);
  if (files.length === 0) return null;
  return (
    <div class="row files">
      {files.slice(0, count).map((file) => (
        <FileButton key={`${file.part} ${file.name}`} file={file} />
      ))}
      {files.length > count && (
        <button type="button" class="chip" onClick={() => setCount(count * 10)}>
          {(files.length - count).toLocaleString()} more
        </button>
      )}
    </div>
  );
}

/** A picture or a page. Any other file, and one that is too large, is offered for download. */
export function ShownFile({ file }: { file: RunFile }) {
  const { name, size = 0 } = file;
  const isShown = (isPicture(name) || isPage(name)) && size <= MAX_SHOWN_BYTES;
  const [isBroken, setBroken] = useState(false);
  const { data, error } = useQuery({
    queryKey: ['fixed', 'file', file],
    queryFn: async () => contentOf(name, await fetchFile(file)),
    staleTime: Number.POSITIVE_INFINITY,
    enabled: isShown,
  });

  if (!isShown) return <Files files={[file]} />;
  if (error || isBroken) {
    return (
      <span class="quiet notice">
        {printable(name)} cannot be shown. {error?.message}
      </span>
    );
  }
  if (data === undefined) return null;
  if (isPage(name)) return <Frame html={data} title={printable(name)} />;
  return <img class="picture" src={data} alt={printable(name)} onError={() => setBroken(true)} />;
}

/**
 * A page's text, or a picture's `data:` address. An SVG runs nothing and loads nothing in an `img`,
 * and at such an address it has no origin, should it be opened in a tab of its own.
 */
function contentOf(name: string, bytes: Blob): Promise<string> {
  if (isPage(name)) return bytes.text();
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(new Blob([bytes], { type: PICTURE_TYPES[extensionOf(name)] }));
  });
}

/** HTML that is not trusted. Its scripts run, with no origin and no network: see frame.html. */
export function Frame({ html, title }: { html: string; title: string }) {
  const frame = useRef<HTMLIFrameElement>(null);
  const [height, setHeight] = useState(FRAME_PX.first);
  useEffect(() => {
    const fit = ({ source, data }: MessageEvent) => {
      if (source !== frame.current?.contentWindow || !(data > 0)) return;
      setHeight(Math.min(FRAME_PX.most, Math.max(FRAME_PX.least, data + 2)));
    };
    addEventListener('message', fit);
    return () => removeEventListener('message', fit);
  }, []);
  return (
    <iframe
      key={html}
      ref={frame}
      class="shown-page"
      title={title}
      height={height}
      sandbox="allow-scripts"
      src={new URL('frame.html', import.meta.url).href}
      onLoad={({ currentTarget }) => currentTarget.contentWindow?.postMessage(html, '*')}
    />
  );
}
