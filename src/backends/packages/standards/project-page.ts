import { unescape as unescapeUrl } from 'node:querystring';
import { Parser } from 'htmlparser2';
import * as z from 'zod';

/** A file that an index lists for a project. */
export interface ListedFile {
  fileName: string;
  url: URL;
  sha256: string | undefined;
  requiresPython: string | undefined;
  isYanked: boolean;
}

const jsonPage = z.object({
  files: z.array(
    z.object({
      filename: z.string(),
      url: z.string(),
      hashes: z.object({ sha256: z.string().optional() }).optional(),
      'requires-python': z.string().nullish(),
      yanked: z.union([z.boolean(), z.string()]).nullish(),
    }),
  ),
});

/** Reads a project's page of the simple API, as JSON (PEP 691) or as HTML (PEP 503). */
export function parseProjectPage(text: string, pageUrl: string): ListedFile[] {
  // Mirrors made of static files label both forms wrongly, so the text decides.
  return text.trimStart().startsWith('{') ? fromJson(text, pageUrl) : fromHtml(text, pageUrl);
}

function fromJson(text: string, pageUrl: string): ListedFile[] {
  return jsonPage
    .parse(JSON.parse(text))
    .files.filter(({ url }) => URL.canParse(url, pageUrl))
    .map((file) => ({
      fileName: file.filename,
      url: new URL(file.url, pageUrl),
      sha256: file.hashes?.sha256?.toLowerCase(),
      requiresPython: file['requires-python'] ?? undefined,
      isYanked: Boolean(file.yanked),
    }));
}

function fromHtml(text: string, pageUrl: string): ListedFile[] {
  const files: ListedFile[] = [];
  let base = pageUrl;

  const parser = new Parser({
    onopentag(tag, { href, 'data-requires-python': requiresPython, 'data-yanked': yanked }) {
      if (href === undefined || !URL.canParse(href, base)) return;
      const url = new URL(href, base);
      if (tag === 'base') base = url.href;
      if (tag !== 'a') return;

      const fileName = unescapeUrl(url.pathname.slice(url.pathname.lastIndexOf('/') + 1));
      const sha256 = new URLSearchParams(url.hash.slice(1)).get('sha256')?.toLowerCase();
      files.push({ fileName, url, sha256, requiresPython, isYanked: yanked !== undefined });
    },
  });
  parser.end(text);
  return files;
}
