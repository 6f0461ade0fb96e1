/** The built console's pages and files. They hold no secret, so they need no token. */
import { join } from 'node:path';
import { serveStatic } from '@hono/node-server/serve-static';
import type { Hono } from 'hono';
import { html } from 'hono/html';
import { basePath } from 'hono/route';
import { packageRoot } from '../../core/paths.js';

const PAGE_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self' blob: data:",
  "connect-src 'self'",
  "frame-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join('; ');

/** A page that code has made may run its own scripts, with no origin, and load nothing. */
const FRAME_HEADERS = {
  'Content-Security-Policy': [
    'sandbox allow-scripts',
    "default-src 'none'",
    "script-src 'unsafe-inline' 'unsafe-eval' blob: data:",
    "style-src 'unsafe-inline' blob: data:",
    ...['img-src', 'font-src', 'media-src'].map((kind) => `${kind} blob: data:`),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'self'",
    "webrtc 'block'",
  ].join('; '),
  // For what a content policy does not cover, such as WebRTC and hints to connect early.
  'Connection-Allowlist': '()',
  'X-DNS-Prefetch-Control': 'off',
};

/** Adds them at the app's root. */
export function addConsole(app: Hono): void {
  app.get('/', (context) => {
    // The links are relative, so that the page works wherever it is mounted.
    const last = new URL(context.req.url).pathname.split('/').at(-1);
    const folder = last ? `./${last}/console` : './console';
    context.header('Content-Security-Policy', PAGE_POLICY);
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
  });

  app.get('/*', (context, next) => {
    const prefix = basePath(context);
    return context.req.path === `${prefix}/` ? context.redirect(prefix) : next();
  });

  app.get('/console/frame.html', (context, next) => {
    for (const [name, value] of Object.entries(FRAME_HEADERS)) context.header(name, value);
    return next();
  });
  for (const name of ['app.js', 'app.css', 'icon.svg', 'frame.html']) {
    app.get(`/console/${name}`, serveStatic({ path: join(packageRoot, 'dist', 'web', name) }));
  }
}
