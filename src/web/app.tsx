/** The console: which page the address names, and the frame around it. */
import { render } from 'preact';
import { useEffect, useLayoutEffect, useState } from 'preact/hooks';
import { hasToken, news, setToken } from './client.js';
import { Empty, Heading, Problem } from './parts.js';
import { Composer } from './run/composer.js';
import { RecentRuns, RunsPage } from './run/run-list.js';
import { RunPage } from './run/run-page.js';
import { ToolPage, ToolsPage } from './tools.js';
import { WorkflowsPage } from './workflows.js';

const SECTIONS = { '': 'New task', runs: 'Runs', tools: 'Tools', workflows: 'Workflows' };
const THEME_KEY = 'codewright theme';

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

/** Asks for the token, when the address did not bring one that works. */
function SignIn({ wasRefused, onGiven }: { wasRefused: boolean; onGiven(): void }) {
  return (
    <main class="sign-in">
      <Heading>Codewright</Heading>
      <p class="quiet">
        Open the link that <code>codewright serve</code> printed, or paste its token.
      </p>
      <form
        class="row"
        onSubmit={(event) => {
          event.preventDefault();
          setToken(String(new FormData(event.currentTarget).get('token')).trim());
          onGiven();
        }}
      >
        <input
          class="grow"
          name="token"
          type="password"
          aria-label="Token"
          autocomplete="off"
          pattern="\s*[!-~]+\s*"
          required
        />
        <button type="submit" class="primary">
          Connect
        </button>
      </form>
      <Problem
        error={
          wasRefused
            ? 'The server refused that token. It makes a new one each time it starts.'
            : undefined
        }
      />
    </main>
  );
}

/** Light, dark, or as the system has it. */
function ThemeSwitch() {
  const [theme, setTheme] = useState(localStorage.getItem(THEME_KEY) ?? 'system');
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
    localStorage.setItem(THEME_KEY, theme);
  }, [theme]);
  return (
    <select
      class="theme"
      aria-label="Theme"
      value={theme}
      onChange={({ currentTarget }) => setTheme(currentTarget.value)}
    >
      <option value="system">System theme</option>
      <option value="light">Light theme</option>
      <option value="dark">Dark theme</option>
    </select>
  );
}

render(<App />, document.body);
