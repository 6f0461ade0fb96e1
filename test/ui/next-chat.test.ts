/** The example's route, without Next.js. scripts/check-next.js drives the whole app. */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test, vi } from 'vitest';

vi.mock('next/headers', () => ({ cookies: async () => new Map() }));

test('a store that could not be opened is tried again by the next request', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'codewright-route-'));
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(folder, { recursive: true });
  });
  // By a path that the checker does not follow, since Next.js is not installed here.
  const examples = fileURLToPath(new URL('../../examples', import.meta.url));
  const { GET } = await import(join(examples, 'next-chat/app/api/chat/[[...path]]/route.ts'));
  const request = new Request('http://localhost/api/chat/c1');

  vi.stubEnv('STORE', folder);
  await expect(GET(request)).rejects.toThrow();
  vi.stubEnv('STORE', ':memory:');
  expect((await GET(request)).status).toBe(401);
});
