/** What stands in a page's place while it loads, or is empty, or has failed. */
import type { ComponentChildren } from 'preact';
import type { Loaded } from '../hooks.js';

/** Nothing, without an `error`. */
export function Problem({ error, onRetry }: { error?: string; onRetry?: () => void }) {
  if (!error) return null;
  return (
    <div class="problem" role="alert">
      <p>{error}</p>
      {onRetry && (
        <button type="button" onClick={onRetry}>
          Try again
        </button>
      )}
    </div>
  );
}

/** What a page shows when it has nothing, with what to do next. */
export function Empty({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <div class="empty">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

/** Shows its data once that is there. */
export function Await<Data>({
  on,
  children,
}: {
  on: Loaded<Data>;
  children: (data: Data) => ComponentChildren;
}) {
  return (
    <>
      <Problem error={on.error} onRetry={on.reload} />
      {on.data ? children(on.data) : !on.error && <p class="quiet">Loading…</p>}
    </>
  );
}
