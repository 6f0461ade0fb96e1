/** Markdown as nodes. No HTML in it is ever parsed, and nothing in it is loaded from elsewhere. */
import MarkdownIt, { type Token } from 'markdown-it';
import { type ComponentChild, createContext, h } from 'preact';
import { useContext, useMemo } from 'preact/hooks';
import { Action, Block } from '../parts.js';
import { Code } from './code.js';
import { fetchFile, isPicture, type RunFile, ShownFile, save } from './files.js';
import { Table } from './table.js';

/** A token, and those between its opening and its closing. */
interface Node {
  token: Token;
  children: Node[];
}

const MAX_CHARS = 200_000;
const ELSEWHERE = /^(https?:\/\/|mailto:)/i;
const PLAIN_TAGS = ['p', 'ul', 'li', 'blockquote', 'em', 'strong', 's'];

const parser = new MarkdownIt({ html: false, linkify: true, breaks: true });
// Or `report.py` and `notes.md` would be links to Paraguay and Moldova.
parser.linkify.set({ fuzzyLink: false });

/** The files that Markdown may show or link to, by their names. */
export const KnownFiles = createContext<RunFile[]>([]);

/** What a model or its code has written. */
export function Markdown({ text }: { text: string }) {
  return useMemo(() => {
    if (text.length > MAX_CHARS) return <Block kind="card">{text}</Block>;
    return <div class="markdown">{treeOf(parser.parse(text, {})).map(draw)}</div>;
  }, [text]);
}

/** The names of those of these files that a text shows as pictures. */
export function picturesIn(text: string, files: { name: string }[]): string[] {
  if (!text.includes('![') || text.length > MAX_CHARS) return [];
  return parser
    .parse(text, {})
    .flatMap(({ children }) => children ?? [])
    .flatMap(
      (token) =>
        (token.type === 'image' && fileAt(String(token.attrGet('src')), files)?.name) || [],
    )
    .filter(isPicture);
}

/** Models write `sandbox:/mnt/data/plot.png` and `./plot.png` as often as `plot.png`. */
function fileAt<File extends { name: string }>(link: string, files: File[]): File | undefined {
  if (ELSEWHERE.test(link)) return undefined;
  const wanted = `/${parser.normalizeLinkText(link).replace(/^sandbox:/, '')}`;
  const matches = files.filter(({ name }) => wanted.endsWith(`/${name}`));
  return matches.sort((a, b) => b.name.length - a.name.length)[0];
}

function treeOf(tokens: Token[]): Node[] {
  const roots: Node[] = [];
  const open = [roots];
  for (const token of tokens) {
    const node = { token, children: treeOf(token.children ?? []) };
    if (token.nesting < 0) open.pop();
    else open.at(-1)?.push(node);
    if (token.nesting > 0) open.push(node.children);
  }
  return roots;
}

function draw(node: Node): ComponentChild {
  const { token, children } = node;
  const attribute = (name: string) => String(token.attrGet(name) ?? '');
  const inner = () => children.map(draw);

  switch (token.type) {
    case 'text':
      return token.content;
    case 'softbreak':
    case 'hardbreak':
      return <br />;
    case 'hr':
      return <hr />;
    case 'code_inline':
      return <code>{token.content}</code>;
    case 'fence':
    case 'code_block':
      return (
        <div class="card">
          <Code code={token.content} language={token.info.trim().toLowerCase()} />
        </div>
      );
    case 'heading_open':
      // The page has its own `h1`, and a model skips levels.
      return <h2 class={token.tag}>{inner()}</h2>;
    case 'ordered_list_open':
      return <ol start={Number(attribute('start') || 1)}>{inner()}</ol>;
    case 'link_open':
      return (
        <Link to={attribute('href')} label={textIn(node)}>
          {inner()}
        </Link>
      );
    case 'image':
      return <Link to={attribute('src')} label={textIn(node)} isImage />;
    case 'table_open':
      return tableOf(node);
    default:
      return PLAIN_TAGS.includes(token.tag) && !token.hidden ? h(token.tag, {}, inner()) : inner();
  }
}

function textIn({ token, children }: Node): string {
  return children.length > 0 ? children.map(textIn).join('') : token.content;
}

function tableOf({ children: sections }: Node): ComponentChild {
  const [head = [], ...body] = sections.flatMap(({ children: rows }) =>
    rows.map((row) => row.children),
  );
  const table = { columns: head.map(textIn), rows: body.map((row) => row.map(textIn)) };
  return <Table table={table} shown={body.map((row) => row.map(draw))} />;
}

/** A run's own file is shown or offered. A picture elsewhere is only a link, as loading it would send its address. */
function Link(props: {
  to: string;
  label: string;
  isImage?: boolean;
  children?: ComponentChild[];
}) {
  const { to, label, isImage, children } = props;
  const files = useContext(KnownFiles);
  const text = label ? (children ?? label) : to;
  if (ELSEWHERE.test(to)) {
    return (
      <a href={to} title={to} target="_blank" rel="noreferrer">
        {isImage && 'Picture: '}
        {text}
      </a>
    );
  }

  const file = fileAt(to, files);
  if (!file) return <>{text}</>;
  if (isImage && isPicture(file.name)) return <ShownFile file={file} />;
  return (
    <Action class="link" work={async () => save(file.name, await fetchFile(file))}>
      {text}
    </Action>
  );
}
