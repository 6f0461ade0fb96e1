/** The built console's page and files. They hold no secret, so they need no token. */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Context } from 'hono';
import { html } from 'hono/html';
import { packageRoot } from '../core/paths.js';

const POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/** Its files, and their media types. */
export const CONSOLE_FILES = {
  'app.js': 'text/javascript; charset=utf-8',
  'app.css': 'text/css; charset=utf-8',
  'icon.svg': 'image/svg+xml',
};

/** Its links are relative, so that it works wherever it is mounted. */
export function consolePage(context: Context): Response | Promise<Response> {
  const last = new URL(context.req.url).pathname.split('/').at(-1);
  const folder = last ? `./${last}/console` : './console';
  context.header('Content-Security-Policy', POLICY);
  return context.html(html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Codewright</title>
<link rel="icon" href="${folder}/icon.svg">
<link rel="stylesheet" href="${folder}/app.css">
<script type="module" src="${folder}/app.js"></script>
<body><noscript>The console needs JavaScript.</noscript></body>
</html>`);
}

/** One of {@link CONSOLE_FILES}. */
export async function consoleFile(context: Context, name: string, type: string): Promise<Response> {
  const text = await readFile(join(packageRoot, 'dist', 'web', name), 'utf8');
  return context.body(text, 200, { 'Content-Type': type });
}
