import { identifier, optionsObject } from '../../core/options.js';
import { mediaTypeOf } from '../../kernel/media-type.js';
import { Refusal } from '../refusal.js';
import { type Route, route, wholeNumber } from '../route.js';
import type { Runs } from '../runs.js';

/** Code may have written anything, so a file keeps its type only if no browser would run it. */
const INERT_TYPES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp'];

/** Files out of a run. */
export function fileRoutes(runs: Runs): Route[] {
  const query = optionsObject({
    run: identifier.optional().describe('The nested run that had it.'),
    cell: wholeNumber.optional().describe('As this cell left it. Default: the latest.'),
  });
  return [
    route(
      {
        id: 'getFile',
        method: 'get',
        path: '/v1/runs/:id/files/:name{.+}',
        summary: 'Download a file that a run was given or made',
        query,
        reply: 'application/octet-stream',
      },
      ({ param, query: { run, cell }, context }) => {
        const [{ runId }, name] = [runs.heading(param('id')), param('name')];
        const reader = runs.archive.read(runId);
        const file =
          reader.file(name, { part: run ?? runId, slot: cell }) ??
          (run === undefined ? reader.file(name, { slot: cell }) : undefined);
        if (!file) {
          const message = `That run has no file ${JSON.stringify(name)}. Its result and its cell-end events list those that it has.`;
          throw new Refusal(404, 'file-not-found', message);
        }

        const type = mediaTypeOf(name);
        return context.body(new Uint8Array(file.data), 200, {
          'Content-Type': INERT_TYPES.includes(type) ? type : 'application/octet-stream',
          'Content-Disposition': `attachment; filename*=UTF-8''${headerText(name.split('/').at(-1) ?? '')}`,
        });
      },
    ),
  ];
}

/** As RFC 8187 has it. */
function headerText(name: string): string {
  return encodeURIComponent(name).replace(
    /['()*]/g,
    (mark) => `%${mark.charCodeAt(0).toString(16)}`,
  );
}
