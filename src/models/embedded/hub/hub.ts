import * as z from 'zod';
import type { RemoteFile } from '../../../core/download/download-file.js';
import { hostOf, type Resource, readText } from '../../../core/download/resource.js';
import { isPlainPath } from '../model-source.js';

/** Where models are downloaded from. */
export interface Hub {
  endpoint: string;
  token: string | undefined;
}

/** A file of a repository. */
export interface HubFile {
  repo: string;
  path: string;
  size: number;
  /** The hub gives it for large files only. */
  sha256: string | undefined;
}

const listingSchema = z.array(
  z.object({
    type: z.string(),
    path: z.string(),
    size: z.int().nonnegative().default(0),
    // A gated repository masks the digest until its terms are accepted.
    lfs: z
      .object({ oid: z.hash('sha256') })
      .optional()
      .catch(undefined),
  }),
);

/** Hugging Face, or the mirror in `HF_ENDPOINT`. */
export function hubFromEnvironment(): Hub {
  const endpoint = (process.env.HF_ENDPOINT || 'https://huggingface.co').replace(/\/+$/, '');
  if (!z.url({ protocol: /^https?$/ }).safeParse(endpoint).success) {
    throw new Error('HF_ENDPOINT is not an http or https URL. Correct it, or unset it.');
  }

  // Checked here because fetch would quote a bad header, and so the token, in its error.
  const token = process.env.HF_TOKEN?.trim() || undefined;
  if (token && !/^[!-~]+$/.test(token))
    throw new Error('HF_TOKEN is not a valid token. Copy it again.');

  return { endpoint, token };
}

/** The files of a repository's main branch, less any whose name is not safe to write to. */
export async function listFiles(hub: Hub, repo: string, signal: AbortSignal): Promise<HubFile[]> {
  const listing = resourceAt(hub, `api/models/${repo}/tree/main?recursive=1`);
  const { text } = await readText(listing, signal);

  return parseListing(listing, text)
    .filter(({ type, path }) => type === 'file' && isPlainPath(path))
    .map(({ path, size, lfs }) => ({ repo, path, size, sha256: lfs?.oid }));
}

/** A file of a repository, as the downloader takes it. */
export function remoteFile(hub: Hub, { repo, path, size, sha256 }: HubFile): RemoteFile {
  const resource = resourceAt(hub, `${repo}/resolve/main/${path}`);
  return { ...resource, name: `${repo}/${path}`, size, sha256 };
}

function resourceAt({ endpoint, token }: Hub, path: string): Resource {
  return {
    url: `${endpoint}/${path}`,
    headers: token ? { authorization: `Bearer ${token}` } : {},
    deniedHint: `missing, blocked, or ${token ? 'HF_TOKEN gives no access' : 'needs HF_TOKEN'}`,
  };
}

function parseListing(listing: Resource, text: string): z.infer<typeof listingSchema> {
  try {
    return listingSchema.parse(JSON.parse(text));
  } catch (cause) {
    throw new Error(`${hostOf(listing)} did not answer with a list of files.`, { cause });
  }
}
