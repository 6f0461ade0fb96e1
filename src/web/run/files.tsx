import { useEffect, useState } from 'preact/hooks';
import { messageOf } from '../../core/errors.js';
import { formatBytes, printable } from '../../core/text.js';
import type { FileInfo } from '../../kernel/cell-result.js';
import { path, request } from '../client.js';
import { useAction } from '../hooks.js';
import { Problem } from '../parts/states.js';

/** Where some files are kept: in a run, and perhaps as one cell of one of its threads left them. */
export interface Place {
  runId: string;
  cell?: { runId: string; number: number };
}

const MAX_PICTURES = 12;

// The server gives a type only to pictures that cannot run, so no blob is active either.
const blobUrl = async (from: string) => URL.createObjectURL(await (await request(from)).blob());

function pathOf({ runId, cell }: Place, { name }: FileInfo): string {
  return (
    path`runs/${runId}/files/${name}` + (cell ? path`?run=${cell.runId}&cell=${cell.number}` : '')
  );
}

/** A button that downloads each file. Those of a cell that are pictures are shown too. */
export function Files({ files, place }: { files: FileInfo[]; place: Place }) {
  const { act, error } = useAction();
  if (files.length === 0) return null;

  async function download(file: FileInfo): Promise<void> {
    const href = await blobUrl(pathOf(place, file));
    Object.assign(document.createElement('a'), {
      href,
      download: file.name.split('/').at(-1),
    }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
  const pictures = files.filter(({ name }) => place.cell && /\.(png|jpe?g|gif|webp)$/i.test(name));
  return (
    <div class="files">
      {pictures.slice(0, MAX_PICTURES).map((file) => (
        <Picture key={file.name} name={file.name} from={pathOf(place, file)} />
      ))}
      <div class="row">
        {files.map((file) => (
          <button
            key={file.name}
            type="button"
            class="chip"
            onClick={() => act(() => download(file))}
          >
            <span class="hidden">Download </span>↓ {printable(file.name)}{' '}
            <span class="quiet">{formatBytes(file.size)}</span>
          </button>
        ))}
      </div>
      <Problem error={error} />
    </div>
  );
}

function Picture({ name, from }: { name: string; from: string }) {
  const [{ url, error }, setState] = useState<{ url?: string; error?: string }>({});
  useEffect(() => {
    const made = blobUrl(from);
    made.then(
      (url) => setState({ url }),
      (error) => setState({ error: messageOf(error) }),
    );
    return () => void made.then(URL.revokeObjectURL, () => {});
  }, [from]);

  if (error) return <p class="quiet">{error}</p>;
  const onError = () => setState({ error: `${name} is no picture that can be shown.` });
  return url ? <img src={url} alt={name} onError={onError} /> : null;
}
