/** The pages of saved tools. */
import { useState } from 'preact/hooks';
import type { ToolSummary, ToolVersion } from '../toolsmith/registry/catalogue.js';
import { path, send, useAction, useGet } from './client.js';
import { formatCount, formatDuration, formatTime, formatValue } from './format.js';
import { Await, Badge, Block, Code, Empty, Heading, Problem } from './parts.js';

/** The registry's tools. */
export function ToolsPage() {
  const [search, setSearch] = useState('');
  const listed = useGet<{ tools: ToolSummary[] }>(path`tools?search=${search.trim()}`);
  return (
    <>
      <Heading>Tools</Heading>
      <input
        type="search"
        class="search"
        aria-label="Search tools"
        placeholder="Search"
        value={search}
        onInput={({ currentTarget }) => setSearch(currentTarget.value)}
      />
      <Await on={listed}>
        {({ tools }) => {
          if (tools.length > 0) {
            return (
              <ul class="list">
                {tools.map((tool) => (
                  <Row key={tool.name} tool={tool} />
                ))}
              </ul>
            );
          }
          if (search.trim()) return <Empty title="No tool matches">Try other words.</Empty>;
          return (
            <Empty title="No saved tools yet">
              Ask the agent to create one, or run <code>codewright tools create</code>.
            </Empty>
          );
        }}
      </Await>
    </>
  );
}

function Row({ tool: { name, description, version, edited } }: { tool: ToolSummary }) {
  return (
    <li>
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
  const [chosen, setChosen] = useState<number>();
  const listed = useGet<{ versions: ToolVersion[] }>(path`tools/${name}`);
  return (
    <>
      <a class="back" href="#/tools">
        ← Tools
      </a>
      <Heading>{name}</Heading>
      <Await on={listed}>
        {({ versions }) => {
          const index = versions.findIndex(({ version, active }) =>
            chosen ? version === chosen : active,
          );
          const shown = versions.at(index);
          return (
            <>
              <p class="prose">{shown?.description}</p>
              <fieldset class="row" aria-label="Versions">
                {versions.map(({ version, active }) => (
                  <button
                    key={version}
                    type="button"
                    aria-pressed={version === shown?.version}
                    onClick={() => setChosen(version)}
                  >
                    v{version} {active && <Badge status="active" />}
                  </button>
                ))}
              </fieldset>
              {shown && (
                <Version
                  key={shown.version}
                  name={name}
                  shown={shown}
                  previous={versions[index - 1]?.version}
                />
              )}
            </>
          );
        }}
      </Await>
    </>
  );
}

function Version({
  name,
  shown,
  previous,
}: {
  name: string;
  shown: ToolVersion;
  previous?: number;
}) {
  const { version, active, edited, createdAt, origin, usage, tests, results } = shown;
  const source = useGet<{ source: string }>(path`tools/${name}/source?version=${version}`);
  const { act, isBusy, error } = useAction();
  const facts = [
    formatTime(createdAt),
    origin.model ? `written by ${origin.model}` : origin.kind,
    formatCount(usage.calls, 'call'),
    formatCount(usage.failures, 'failure'),
  ];
  return (
    <>
      <div class="row facts">
        <span class="quiet grow">{facts.join(' · ')}</span>
        {!active && (
          <button
            type="button"
            class="primary"
            aria-disabled={isBusy}
            onClick={() => act(() => send(path`tools/${name}/rollback`, { version }))}
          >
            Roll back to v{version}
          </button>
        )}
      </div>
      <Problem error={error} />
      <Problem
        error={
          edited
            ? 'Its files were changed by hand. It cannot be used until `codewright tools test` passes.'
            : undefined
        }
      />

      <h2>Code</h2>
      <Await on={source}>
        {({ source: code }) => (
          <div class="card">
            <Code code={code} />
          </div>
        )}
      </Await>
      {previous && <Changes name={name} from={previous} to={version} />}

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

function Changes({ name, from, to }: { name: string; from: number; to: number }) {
  const changes = useGet<{ diff: string }>(path`tools/${name}/diff?from=${from}&to=${to}`);
  return (
    <>
      <h2>Changes from v{from}</h2>
      <Await on={changes}>
        {({ diff }) => {
          const hunks = /^@@.*/ms.exec(diff)?.[0];
          return hunks ? (
            <div class="card">
              <Code code={hunks} language="diff" />
            </div>
          ) : (
            <p class="quiet">The code is the same.</p>
          );
        }}
      </Await>
    </>
  );
}
