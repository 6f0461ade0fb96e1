/** The pages of saved tools. */
import { Wrench } from 'lucide-preact';
import { clip } from '../core/text.js';
import type { ToolSummary, ToolVersion } from '../toolsmith/registry/catalogue.js';
import { type Address, setQuery } from './address.js';
import { path, send, useGet } from './client.js';
import { formatCount, formatDuration, formatTime, formatValue } from './format.js';
import { Action, Await, Badge, Block, Empty, Heading, Problem } from './parts.js';
import { Code } from './results/code.js';
import { useCaller } from './session.js';

const MAX_CASE_CHARS = 10_000;
const EDITED =
  'Its files were changed by hand. It cannot be used until `codewright tools test` passes.';
const MAX_LISTED = 200;

/** The registry's tools. */
export function ToolList({ address: { query } }: { address: Address }) {
  const search = query.get('search') ?? '';
  const listed = useGet<{ tools: ToolSummary[] }>('tools');
  const nothing = search ? (
    <Empty title="No tool matches">Try other words.</Empty>
  ) : (
    <Empty title="No saved tools yet">
      Ask the agent to create one, or run <code>codewright tools create</code>.
    </Empty>
  );
  return (
    <>
      <Heading>Tools</Heading>
      <search class="row filters">
        <input
          type="search"
          class="grow"
          aria-label="Search tools"
          placeholder="Search names, descriptions and tags"
          value={search}
          onInput={({ currentTarget }) => setQuery('search', currentTarget.value)}
        />
      </search>
      <Await on={listed}>
        {({ tools }) => {
          const found = matching(tools, search);
          if (found.length === 0) return nothing;
          return (
            <>
              <ul class="list">{found.slice(0, MAX_LISTED).map(rowOf)}</ul>
              {found.length > MAX_LISTED && (
                <p class="quiet">
                  Search to find the {formatCount(found.length - MAX_LISTED, 'other')}.
                </p>
              )}
            </>
          );
        }}
      </Await>
    </>
  );
}

/** Those in which each word that was typed begins a word. A match by name comes first. */
function matching(tools: ToolSummary[], search: string): ToolSummary[] {
  const wordsOf = (text: string) => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
  const typed = wordsOf(search);
  const isIn = (...texts: string[]) => {
    const words = texts.flatMap(wordsOf);
    return typed.every((start) => words.some((word) => word.startsWith(start)));
  };
  const byName = tools.filter(({ name }) => isIn(name));
  const byAny = tools.filter(({ name, description, tags }) => isIn(name, description, ...tags));
  return [...new Set([...byName, ...byAny])];
}

function rowOf({ name, description, version, edited }: ToolSummary) {
  return (
    <li key={name}>
      <a href={path`#/tools/${name}`}>
        <Wrench />
        <span class="grow lines">
          <code class="line">
            <b>{name}</b>
          </code>
          <span class="line quiet">{description}</span>
        </span>
        {edited && <Badge status="edited" />}
        <Badge status={`v${version}`} />
      </a>
    </li>
  );
}

/** A tool's versions, with the code, changes and tests of each. */
export function ToolPage({ name, address }: { name: string; address: Address }) {
  const listed = useGet<{ versions: ToolVersion[] }>(path`tools/${name}`);
  return (
    <>
      <a class="back" href="#/tools">
        ← Tools
      </a>
      <Heading>{name}</Heading>
      <Await on={listed}>
        {({ versions }) => <Versions name={name} versions={versions} query={address.query} />}
      </Await>
    </>
  );
}

function Versions(props: { name: string; versions: ToolVersion[]; query: URLSearchParams }) {
  const { name, versions, query } = props;
  const { admin } = useCaller();
  const chosen = (key: string) =>
    versions.find(({ version }) => String(version) === query.get(key));
  const shown = chosen('version') ?? versions.find(({ active }) => active) ?? versions.at(-1);
  if (!shown) return null;
  const others = versions.filter((each) => each !== shown);
  const base =
    others.find((each) => each === chosen('base')) ??
    others.findLast(({ version }) => version < shown.version) ??
    others[0];

  const { version, active, edited, createdAt, origin, usage, tests, results } = shown;
  const tool = path`tools/${name}`;
  const facts = [
    formatTime(createdAt),
    origin.model ? `written by ${origin.model}` : origin.kind,
    formatCount(usage.calls, 'call'),
    formatCount(usage.failures, 'failure'),
  ];
  return (
    <>
      <p class="prose">{shown.description}</p>
      <div class="row facts">
        <VersionChoice label="Version" name="version" among={versions} chosen={shown} />
        <span class="quiet grow">{facts.join(' · ')}</span>
        {!active && admin && (
          <Action key={version} class="primary" work={() => send(`${tool}/rollback`, { version })}>
            Roll back to v{version}
          </Action>
        )}
      </div>
      <Problem error={edited && EDITED} />

      <h2>Code</h2>
      <Source from={`${tool}/source?version=${version}`} />
      {base && (
        <>
          <div class="row facts">
            <h2>Changes from</h2>
            <VersionChoice label="Compare with" name="base" among={others} chosen={base} />
          </div>
          <Source from={`${tool}/diff?from=${base.version}&to=${version}`} />
        </>
      )}

      <h2>Tests</h2>
      <div class="card">
        {tests.map((test, index) => (
          <div key={index} class="row test">
            <Block kind="grow">{clip(formatValue(test), MAX_CASE_CHARS)}</Block>
            <span class="quiet">{formatDuration(results[index]?.durationMs ?? 0)}</span>
            <Badge status={edited ? 'edited' : results[index]?.passed ? 'passed' : 'failed'} />
          </div>
        ))}
      </div>
    </>
  );
}

/** Keeps its choice in the address, under `name`. */
function VersionChoice(props: {
  label: string;
  name: string;
  among: ToolVersion[];
  chosen: ToolVersion;
}) {
  const { label, name, among, chosen } = props;
  return (
    <select
      aria-label={label}
      value={chosen.version}
      onChange={({ currentTarget }) => setQuery(name, currentTarget.value)}
    >
      {among.map(({ version, active }) => (
        <option key={version} value={version}>
          v{version}
          {active && ' (active)'}
        </option>
      ))}
    </select>
  );
}

/** A version's code, or the hunks of a diff. */
function Source({ from }: { from: string }) {
  return (
    <Await on={useGet<{ source?: string; diff?: string }>(from)}>
      {({ source, diff = '' }) => {
        const code = source ?? /^@@.*/ms.exec(diff)?.[0];
        if (code === undefined) return <p class="quiet">The code is the same.</p>;
        return (
          <div class="card">
            <Code code={code} language={diff ? 'diff' : 'python'} />
          </div>
        );
      }}
    </Await>
  );
}
