import { setToken } from './client.js';
import { Heading } from './parts/heading.js';
import { Problem } from './parts/states.js';

/** Asks for the token, when the address did not bring one that works. */
export function SignIn({ wasRefused, onGiven }: { wasRefused: boolean; onGiven(): void }) {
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
