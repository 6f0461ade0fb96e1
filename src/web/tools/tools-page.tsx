import { useState } from 'preact/hooks';
import type { ToolSummary } from '../../toolsmith/registry/catalogue.js';
import { path } from '../client.js';
import { useGet } from '../hooks.js';
import { Badge } from '../parts/badge.js';
import { Heading } from '../parts/heading.js';
import { Await, Empty } from '../parts/states.js';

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
