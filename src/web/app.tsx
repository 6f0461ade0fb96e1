/** The console: which page the address names, and the frame around it. */
import { render } from 'preact';
import { useEffect, useLayoutEffect, useState } from 'preact/hooks';
import { hasToken, news, setToken, useAction } from './client.js';
import { Empty, Heading, Problem } from './parts.js';
import { Composer } from './run/composer.js';
import { RecentRuns, RunList } from './run/run-list.js';
import { RunPage } from './run/run-page.js';
import { ToolList, ToolPage } from './tools.js';
import { WorkflowList } from './workflows.js';

const SECTIONS = [
  { section: '', title: 'New task', Content: NewTask },
  { section: 'runs', title: 'Runs', Content: RunList },
  { section: 'tools', title: 'Tools', Content: ToolList },
  { section: 'workflows', title: 'Workflows', Content: WorkflowList },
];
const REFUSED = 'The server refused that token. It makes a new one each time it starts.';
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

  const current = place.name ? undefined : place.section;
  return (
    <div class="frame">
      <header class="side">
        <span class="brand">
          <img src={new URL('icon.svg', import.meta.url).href} alt="" /> Codewright
        </span>
        <nav aria-label="Sections">
          {SECTIONS.map(({ section, title }) => (
            <a key={section} href={`#/${section}`} aria-current={section === current && 'page'}>
              {title}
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
  if (section === 'runs' && name) return <RunPage runId={name} />;
  if (section === 'tools' && name) return <ToolPage name={name} />;
  const { title, Content } = SECTIONS.find((each) => each.section === section) ?? {};
  return title && Content ? (
    <>
      <Heading>{title}</Heading>
      <Content />
    </>
  ) : (
    <Empty title="There is no such page">
      <a href="#/">Ask a task</a> instead.
    </Empty>
  );
}

function NewTask() {
  return (
    <>
      <p class="quiet">
        The agent writes code for it, which runs in the sandbox with the files that you attach.
      </p>
      <Composer />
    </>
  );
}

/** Asks for the token, when the address did not bring one that works. */
function SignIn({ wasRefused, onGiven }: { wasRefused: boolean; onGiven(): void }) {
  const onSubmit = useAction().submit(async (fields) => {
    setToken(String(fields.get('token')).trim());
    onGiven();
  });
  return (
    <main class="sign-in">
      <Heading>Codewright</Heading>
      <p class="quiet">
        Open the link that <code>codewright serve</code> printed, or paste its token.
      </p>
      <form class="row" onSubmit={onSubmit}>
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
      <Problem error={wasRefused && REFUSED} />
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
