import { readdirSync, readFileSync } from 'node:fs';
import MarkdownIt from 'markdown-it';

/** A fenced block. */
export interface Snippet {
  /** All that follows the opening fence, such as `ts` or `text prompt`. */
  kind: string;
  code: string;
  line: number;
  /** The file to save it as, if its first line is a comment that names one. */
  fileName: string | undefined;
  /** The page, with the anchor of the `##` heading above it if there is one. */
  section: string;
}

/** A page of the manual. */
export interface Page {
  path: string;
  text: string;
  anchors: string[];
  links: string[];
  snippets: Snippet[];
}

/** Written by `npm run reference`. Their links are checked, but their blocks are not run. */
const GENERATED = /^docs\/reference\/(options|config|cli|events|errors)\.md$/;

/** Its steps build on each other, so the whole page is one section. */
const TUTORIAL = 'docs/tutorial.md';

/** The README, the pages beside it, and every page under docs/. */
export const PAGES: Page[] = [
  'README.md',
  'CHANGELOG.md',
  'CONTRIBUTING.md',
  ...readdirSync('docs', { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
].map(readPage);

function readPage(path: string): Page {
  const text = readFileSync(path, 'utf8');
  const page: Page = { path, text, anchors: [], links: [], snippets: [] };
  const tokens = new MarkdownIt().parse(text, {});
  let section = path;

  for (const [index, { type, tag, info, content: code, map, children }] of tokens.entries()) {
    if (type === 'heading_open') {
      const anchor = anchorOf(tokens[index + 1]?.content ?? '');
      page.anchors.push(anchor);
      if (tag === 'h2' && path !== TUTORIAL) section = `${path}#${anchor}`;
    }
    if ((type === 'fence' || type === 'code_block') && !GENERATED.test(path)) {
      const fileName = /^(?:\/\/|#) ([\w.-]+\.\w+)\n/.exec(code)?.[1];
      page.snippets.push({ kind: info, code, line: (map?.[0] ?? 0) + 1, fileName, section });
    }
    for (const child of children ?? []) {
      const target = child.attrGet('href') ?? child.attrGet('src');
      if (target) page.links.push(String(target));
    }
  }
  return page;
}

/** As GitHub makes it. */
function anchorOf(heading: string): string {
  return heading
    .toLowerCase()
    .replace(/[^\w -]/g, '')
    .replaceAll(' ', '-');
}
