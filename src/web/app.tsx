/** The console: which page the address names, and the frame around it. */
import { QueryClientProvider } from '@tanstack/preact-query';
import { History, LogOut, SquarePen, Workflow, Wrench } from 'lucide-preact';
import { render } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import { type Address, useAddress } from './address.js';
import { getToken, queries } from './client.js';
import { Empty, Heading, IconButton } from './parts.js';
import { Session, signOut, useCaller } from './session.js';
import { RecentThreads, ThreadList } from './thread/list.js';
import { NewThread, ThreadPage } from './thread/page.js';
import { ToolList, ToolPage } from './tools.js';
import { WorkflowList } from './workflow/list.js';

const SECTIONS = [
  { section: '', title: 'New task', Icon: SquarePen },
  { section: 'runs', title: 'History', Icon: History },
  { section: 'tools', title: 'Tools', Icon: Wrench },
  { section: 'workflows', title: 'Workflows', Icon: Workflow },
];
const THEME_KEY = 'codewright theme';

function App() {
  const address = useAddress();
  const [theme, setTheme] = useState(localStorage.getItem(THEME_KEY) ?? 'system');
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
    localStorage.setItem(THEME_KEY, theme);
  }, [theme]);

  const { section: current, name, visit } = address;
  return (
    <Session>
      <div class="frame">
        <header class="side">
          <button type="button" class="skip" onClick={() => document.querySelector('h1')?.focus()}>
            Skip to the page
          </button>
          <span class="brand">
            <img src={new URL('icon.svg', import.meta.url).href} alt="" /> Codewright
          </span>
          <nav class="sections" aria-label="Sections">
            {SECTIONS.map(({ section, title, Icon }) => (
              <a
                key={section}
                href={`#/${section}`}
                aria-current={section === current && !name && 'page'}
              >
                <Icon /> {title}
              </a>
            ))}
          </nav>
          <RecentThreads current={current === 'runs' ? name : undefined} />
          <div class="settings">
            <select
              aria-label="Theme"
              value={theme}
              onChange={(event) => setTheme(event.currentTarget.value)}
            >
              <option value="system">System</option>
              <option value="light">Light</option>
              <option value="dark">Dark</option>
            </select>
            <Account />
          </div>
        </header>
        <main key={visit}>
          <Page address={address} />
        </main>
      </div>
    </Session>
  );
}

function Page({ address }: { address: Address }) {
  const { section, name } = address;
  if (section === 'runs' && name) return <ThreadPage id={name} address={address} />;
  return (
    <div class="page">
      {section === '' ? (
        <NewThread address={address} />
      ) : section === 'runs' ? (
        <ThreadList address={address} />
      ) : section === 'tools' && name ? (
        <ToolPage name={name} address={address} />
      ) : section === 'tools' ? (
        <ToolList address={address} />
      ) : section === 'workflows' ? (
        <WorkflowList />
      ) : (
        <>
          <Heading>Not found</Heading>
          <Empty title="There is no such page">
            <a href="#/">Ask a task</a> instead.
          </Empty>
        </>
      )}
    </div>
  );
}

function Account() {
  const { user } = useCaller();
  return (
    <>
      <span class="line grow quiet" title={user}>
        {user}
      </span>
      {getToken() && <IconButton label="Sign out" icon={LogOut} onClick={signOut} />}
    </>
  );
}

render(
  <QueryClientProvider client={queries}>
    <App />
  </QueryClientProvider>,
  document.body,
);
