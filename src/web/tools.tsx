/** The pages of saved tools. */
import { useState } from 'preact/hooks';
import type { ToolSummary, ToolVersion } from '../toolsmith/registry/catalogue.js';
import { path, send, useGet } from './client.js';
import { formatCount, formatDuration, formatTime, formatValue } from './format.js';
import { Action, Await, Badge, Block, Button, Code, Empty, Heading, Problem } from './parts.js';

const EDITED =
  'Its files were changed by hand. It cannot be used until `codewright tools test` passes.';

/** The registry's tools. */
export function ToolList() {
  const [search, setSearch] = useState('');
  const listed = useGet<{ tools: ToolSummary[] }>(path`tools?search=${search}`);
  const nothing = search ? (
    <Empty title="No tool matches">Try other words.</Empty>
  ) : (
    <Empty title="No saved tools yet">
      Ask the agent to create one, or run <code>codewright tools create</code>.
    </Empty>
  );
  return (
    <>
      <input
        type="search"
        aria-label="Search tools"
        placeholder="Search"
        onInput={({ currentTarget }) => setSearch(currentTarget.value.trim())}
      />
      <Await on={listed}>
        {({ tools }) => (tools.length > 0 ? <ul class="list">{tools.map(rowOf)}</ul> : nothing)}
      </Await>
    </>
  );
}

function rowOf({ name, description, version, edited }: ToolSummary) {
  return (
    <li key={name}>
      <a href={path`#/tools/${name}`}>
        <code>
          <b>{name}</b>
        </code>
        <span class="line grow quiet">{description}</span>
        {edited && <Badge status="edited" />}
        <Badge status={`v${version}`} />
      </a>
    </li>
  );
}

/** A tool's versions, with the code, changes and tests of each. */
export function ToolPage({ name }: { name: string }) {
  const listed = useGet<{ versions: ToolVersion[] }>(path`tools/${name}`);
  return (
    <>
      <a class="back" href="#/tools">
        ← Tools
      </a>
      <Heading>{name}</Heading>
      <Await on={listed}>{({ versions }) => <Versions name={name} versions={versions} />}</Await>
    </>
  );
}

function Versions({ name, versions }: { name: string; versions: ToolVersion[] }) {
  const [chosen, choose] = useState<number>();
  const index = versions.findIndex(({ version, active }) => (chosen ? version === chosen : active));
  const [previous, shown] = [versions[index - 1], versions.at(index)];
  if (!shown) return null;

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
      <fieldset class="row" aria-label="Versions">
        {versions.map((each) => (
          <Button
            key={each.version}
            aria-pressed={each === shown}
            onClick={() => choose(each.version)}
          >
            v{each.version} {each.active && <Badge status="active" />}
          </Button>
        ))}
      </fieldset>
      <div class="row facts">
        <span class="quiet grow">{facts.join(' · ')}</span>
        {!active && (
          <Action key={version} class="primary" work={() => send(`${tool}/rollback`, { version })}>
            Roll back to v{version}
          </Action>
        )}
      </div>
      <Problem error={edited && EDITED} />

      <h2>Code</h2>
      <Source from={`${tool}/source?version=${version}`} />
      {previous && <h2>Changes from v{previous.version}</h2>}
      {previous && <Source from={`${tool}/diff?from=${previous.version}&to=${version}`} />}

      <h2>Tests</h2>
      <div class="card">
        {tests.map((test, index) => (
          <div key={index} class="row test">
            <Block kind="grow">{formatValue(test)}</Block>
            <span class="quiet">{formatDuration(results[index]?.durationMs ?? 0)}</span>
            <Badge status={edited ? 'edited' : results[index]?.passed ? 'passed' : 'failed'} />
          </div>
        ))}
      </div>
    </>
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
