/** Beside a conversation: its changes to a workspace, its files, its variables and its tokens. */
import { printable } from '../../core/text.js';
import type { Usage } from '../../models/model.js';
import type { ThreadContents, ThreadReport } from '../../server/threads.js';
import { POLL_MS, path, useGet } from '../client.js';
import { formatCount } from '../format.js';
import { Await } from '../parts.js';
import { FileButton } from '../results/files.js';
import { WorkspaceChanges } from './changes.js';
import { isUnderWay } from './live-run.js';

const MAX_LISTED = 200;

/** A conversation's files, variables and tokens, as that goes on. */
export function useContents({ id, turns }: ThreadReport) {
  const [updatedAt] = turns
    .map((turn) => turn.updatedAt)
    .sort()
    .reverse();
  return useGet<ThreadContents>(path`threads/${id}/contents`, {
    asOf: `${turns.length} ${turns.at(-1)?.status} ${updatedAt}`,
    everyMs: turns.some(isUnderWay) && POLL_MS,
    keepsLast: true,
  });
}

/** The side panel. */
export function Panel({ thread }: { thread: ThreadReport }) {
  const isLive = thread.turns.some(isUnderWay);
  const contents = useContents(thread);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: what scrolls must take the focus
    <section class="panel" aria-label="Files and variables" tabIndex={0}>
      <Await on={contents}>
        {({ changedBy, files, variables, usage }) => (
          <>
            {changedBy && <WorkspaceChanges key={changedBy} runId={changedBy} isLive={isLive} />}
            <h2>Files</h2>
            {files.length === 0 && <p class="quiet">None yet.</p>}
            {files.slice(-MAX_LISTED).map((file) => (
              <FileButton key={file.name} file={file} kind="entry" />
            ))}
            {files.length > MAX_LISTED && (
              <p class="quiet">And {formatCount(files.length - MAX_LISTED, 'earlier file')}.</p>
            )}
            <Variables variables={variables} />
            <Tokens usage={usage} />
          </>
        )}
      </Await>
    </section>
  );
}

function Variables({ variables }: { variables: string[] }) {
  const pairs = variables
    .map((variable) => /^(.*?)(?: \((.*)\))?$/s.exec(variable) ?? [])
    .filter(([, , type]) => type !== 'module');
  return (
    <>
      <h2>Variables</h2>
      {pairs.length === 0 && <p class="quiet">None yet.</p>}
      <dl class="pairs">
        {pairs.map(([whole, name = '', type = '']) => (
          <div key={whole}>
            <dt class="line">
              <code>{printable(name)}</code>
            </dt>
            <dd class="line quiet">{printable(type)}</dd>
          </div>
        ))}
      </dl>
    </>
  );
}

function Tokens({ usage }: { usage: Usage }) {
  const counts = Object.entries({
    Input: usage.inputTokens,
    'Of that, cached': usage.cachedInputTokens,
    Output: usage.outputTokens,
    'Of that, reasoning': usage.reasoningTokens,
    Total: usage.totalTokens,
  }).filter(([, count]) => count !== undefined);
  return (
    <>
      <h2>Tokens</h2>
      <dl class="pairs">
        {counts.map(([name, count]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{count?.toLocaleString()}</dd>
          </div>
        ))}
      </dl>
    </>
  );
}
