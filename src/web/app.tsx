/** The console: which page the address names, and the frame around it. */
import { render } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { hasToken, news, setToken } from './client.js';
import { Heading } from './parts/heading.js';
import { Empty } from './parts/states.js';
import { Composer } from './run/composer.js';
import { RecentRuns, RunsPage } from './run/run-list.js';
import { RunPage } from './run/run-page.js';
import { SignIn } from './sign-in.js';
import { ThemeSwitch } from './theme-switch.js';
import { ToolPage } from './tools/tool-page.js';
import { ToolsPage } from './tools/tools-page.js';
import { WorkflowsPage } from './workflows/workflows-page.js';

const SECTIONS = { '': 'New task', runs: 'Runs', tools: 'Tools', workflows: 'Workflows' };

interface Place {
  section: string;
  name?: string;
}

/** Also takes a token out of the address, so that it is not copied or kept in the history. */
function readAddress(): Place {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (token) {
    setToken(token);
    history.replaceState(null, '', '#/');
  }
  try {
    const [, section = '', name] = location.hash.split('/').map(decodeURIComponent);
    return { section, name };
  } catch {
    return { section: 'unknown' };
  }
}

function App() {
  const [place, setPlace] = useState(readAddress);
  const [refusals, setRefusals] = useState(0);
  useEffect(() => {
    addEventListener('hashchange', () => {
      setPlace(readAddress());
      scrollTo({ top: 0 });
    });
    news.addEventListener('refused', () => setRefusals((count) => count + 1));
  }, []);
  if (!hasToken()) {
    return <SignIn wasRefused={refusals > 0} onGiven={() => setPlace(readAddress())} />;
  }

  return (
    <div class="frame">
      <header class="side">
        <span class="brand">
          <img src={new URL('icon.svg', import.meta.url).href} alt="" /> Codewright
        </span>
        <nav aria-label="Sections">
          {Object.entries(SECTIONS).map(([section, label]) => (
            <a
              key={section}
              href={`#/${section}`}
              aria-current={section === place.section && !place.name && 'page'}
            >
              {label}
            </a>
          ))}
        </nav>
        <RecentRuns current={place.name} />
        <ThemeSwitch />
      </header>
      <main key={location.hash}>
        <Page {...place} />
      </main>
    </div>
  );
}

function Page({ section, name }: Place) {
  if (section === 'runs') return name ? <RunPage runId={name} /> : <RunsPage />;
  if (section === 'tools') return name ? <ToolPage name={name} /> : <ToolsPage />;
  if (section === 'workflows') return <WorkflowsPage />;
  if (section !== '') {
    return (
      <Empty title="There is no such page">
        <a href="#/">Ask a task</a> instead.
      </Empty>
    );
  }
  return (
    <>
      <Heading>New task</Heading>
      <p class="quiet">
        The agent writes code for it, which runs in the sandbox with the files that you attach.
      </p>
      <Composer />
    </>
  );
}

render(<App />, document.body);
