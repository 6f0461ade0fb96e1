/** Values, sizes and times as people read them. */

import { asTerminalLeaves } from '../core/terminal-output.js';
import { clip, formatBytes, printable, truncate } from '../core/text.js';
import { fieldOf } from '../core/unknown-values.js';

const MAX_OUTPUT_CHARS = 20_000;

/** A value in the value encoding, written much as Python would. */
export function formatValue(value: unknown, indent = ''): string {
  if (value === null || value === undefined) return 'None';
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  if (typeof value !== 'object') return printable(JSON.stringify(value));

  const [tag, inner] = [fieldOf(value, '$cw'), fieldOf(value, 'value')];
  if (typeof inner === 'string') {
    if (tag === 'number') return inner;
    if (tag === 'bytes') return `<${formatBytes(atob(inner).length)} of bytes>`;
    if (tag === 'bigint') return inner.replace(/[0-9a-f]+/, (hex) => String(BigInt(`0x${hex}`)));
  }

  const deeper = `${indent}  `;
  const [open, close] = Array.isArray(value) ? '[]' : '{}';
  const items = Array.isArray(value)
    ? value.map((item) => formatValue(item, deeper))
    : Object.entries(tag && inner ? inner : value).map(
        ([key, item]) => `${formatValue(key)}: ${formatValue(item, deeper)}`,
      );
  const line = `${open}${items.join(', ')}${close}`;
  if (line.length <= 72 && !line.includes('\n')) return line;
  return `${open}\n${items.map((item) => deeper + item).join(',\n')}\n${indent}${close}`;
}

/** The same on one line, and no longer than this. */
export function formatBriefly(value: unknown, maxChars: number): string {
  return truncate(formatValue(value).replace(/\n */g, ' '), maxChars);
}

/** Output as a terminal would leave it: no colour codes, and a progress bar's last frame only. */
export function formatOutput(text: string): string {
  return printable(clip(asTerminalLeaves(text).trimEnd(), MAX_OUTPUT_CHARS));
}

/** Such as `40 ms`, `1.5 s` or `12 min`. */
export function formatDuration(ms: number): string {
  if (ms >= 120_000) return `${Math.round(ms / 60_000)} min`;
  return ms < 1000 ? `${Math.max(1, Math.round(ms))} ms` : `${(ms / 1000).toFixed(1)} s`;
}

/** In the reader's own zone and language. */
export function formatTime(iso: string): string {
  return new Date(iso).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' });
}

/** Such as `1 call` or `2 calls`. */
export function formatCount(count: number, noun: string): string {
  return `${count.toLocaleString()} ${noun}${count === 1 ? '' : 's'}`;
}
