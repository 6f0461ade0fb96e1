/** Who is using the page, and signing in and out. */
import { type ComponentChildren, createContext } from 'preact';
import { useContext, useEffect, useState } from 'preact/hooks';
import { API, getToken, queries, setToken, useAction, useGet } from './client.js';
import { eraseDrafts, openDrafts } from './drafts.js';
import { Heading, Problem } from './parts.js';

/** With no `user`, it has the server's own token, and sees everybody's work. */
interface Caller {
  user?: string;
  admin: boolean;
}

const REFUSED = 'The server refused that token. It may have expired, or the server has a new one.';

const CallerContext = createContext<Caller>({ admin: false });

// A new tab has no token of its own, so it asks those that are open.
const tabs = new BroadcastChannel(`codewright ${API.pathname}`);
tabs.onmessage = ({ data }) => {
  const token = getToken();
  if (data === 'ask' && token && isAccepted()) tabs.postMessage({ token });
  else if (data === 'leave') setToken(null);
  else if (data.token && data.token !== token && !isAccepted()) setToken(data.token);
};

const isAccepted = () => queries.getQueryState(['live', 'me'])?.status === 'success';

/** Whose page this is. */
export const useCaller = (): Caller => useContext(CallerContext);

/** Forgets the token in all tabs, and erases the user's drafts. */
export async function signOut(): Promise<void> {
  await eraseDrafts();
  tabs.postMessage('leave');
  setToken(null);
}

/** Shows its children once the server knows who is calling. */
export function Session({ children }: { children: ComponentChildren }) {
  const { data: caller, error, reload } = useGet<Caller>('me');
  const [ready, setReady] = useState<Caller>();
  useEffect(() => {
    if (!caller) return;
    void openDrafts(caller.user).then(() => setReady(caller));
    // With cookies, another user may have signed in.
    return () => queries.removeQueries({ predicate: ({ queryKey }) => queryKey[1] !== 'me' });
  }, [caller]);

  if (error?.status === 401) return <SignIn />;
  if (caller && caller === ready) return <CallerContext value={caller}>{children}</CallerContext>;
  if (!error) return null;
  return (
    <main class="sign-in">
      <Heading>Codewright</Heading>
      <Problem error={error.message} onRetry={reload} />
    </main>
  );
}

function SignIn() {
  useEffect(() => tabs.postMessage('ask'), []);
  const onSubmit = useAction().submit(async (fields) =>
    setToken(String(fields.get('token')).trim()),
  );
  return (
    <main class="sign-in">
      <Heading>Codewright</Heading>
      <p class="quiet">
        Open the link that <code>codewright serve</code> printed, or paste a token. If this server
        is part of an app, sign in to that first.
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
      <Problem error={getToken() !== null && REFUSED} />
    </main>
  );
}
