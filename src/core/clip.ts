/** Cuts the middle out of a long text, and says so. It has at most `maxChars`, if that note fits. */
export function clip(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;

  const marker = (count: number) => `\n[… ${count} characters cut …]\n`;
  const kept = Math.max(0, Math.floor((maxChars - marker(text.length).length) / 2));
  const head = text.slice(0, kept).replace(/[\ud800-\udbff]$/, '');
  const tail = text.slice(text.length - kept).replace(/^[\udc00-\udfff]/, '');
  return head + marker(text.length - head.length - tail.length) + tail;
}

/** The first `maxChars` of a text, and an ellipsis if there was more. */
export function truncate(text: string, maxChars: number): string {
  return text.length > maxChars ? `${text.slice(0, maxChars)}…` : text;
}
