import { Check, Download } from 'lucide-preact';
import { useMemo, useState } from 'preact/hooks';
import { clip, printable } from '../../core/text.js';
import type { Changes } from '../../kernel/workspace/changes.js';
import { path, send, useGet } from '../client.js';
import { formatCount } from '../format.js';
import { Action, Await, Badge, Button, Fold } from '../parts.js';
import { Code } from '../results/code.js';
import { save } from '../results/files.js';
import { useCaller } from '../session.js';

type Report = Omit<Changes, 'apply'>;

const MAX_LISTED = 500;
const MAX_OPEN = 20;
const MAX_DIFF_CHARS = 200_000;

/** A run's changes to its workspace. What is applied is what is shown, as both are that one run's. */
export function WorkspaceChanges({ runId, isLive }: { runId: string; isLive: boolean }) {
  const { admin } = useCaller();
  const changes = useGet<Report>(path`runs/${runId}/changes`, { asOf: '' });
  const [isApplied, setApplied] = useState(false);
  const apply = () => send(path`runs/${runId}/changes/apply`).then(() => setApplied(true));

  return (
    <div class="changes">
      <h2>Changes to the workspace</h2>
      <Await on={changes}>
        {(report) => (
          <>
            <Diffs report={report} />
            {report.leftOut.slice(0, MAX_LISTED).map(({ name, reason }) => (
              <p key={name} class="quiet">
                {printable(name)} is left out: {reason}
              </p>
            ))}
            {report.files.length === 0 ? (
              <p class="quiet">There is nothing to apply.</p>
            ) : (
              <div class="row">
                {admin && !isLive && !isApplied && (
                  <Action class="primary" work={apply}>
                    Apply
                  </Action>
                )}
                <span role="status" class="applied">
                  {isApplied && <Check />}
                  {isApplied && 'Applied'}
                </span>
                <Button
                  class="plain"
                  onClick={() => save('changes.patch', new Blob([report.diff]))}
                >
                  <Download /> Patch
                </Button>
                {!admin && <span class="quiet">Only an admin can apply it.</span>}
              </div>
            )}
          </>
        )}
      </Await>
    </div>
  );
}

/** One for each file, in the same order. A file that becomes a link has two parts, with the same first line. */
function Diffs({ report: { files, diff } }: { report: Report }) {
  const parts = useMemo(() => {
    const byFile = new Map<string, string>();
    for (const part of diff.split(/\n(?=diff --git )/)) {
      const [firstLine = ''] = part.split('\n', 1);
      byFile.set(firstLine, `${byFile.get(firstLine) ?? ''}${readably(part)}\n`);
    }
    return [...byFile.values()];
  }, [diff]);

  return (
    <>
      {files.slice(0, MAX_LISTED).map(({ name, kind }, index) => {
        const summary = (
          <>
            <span class="grow">{printable(name)}</span> <Badge status={kind} />
          </>
        );
        return (
          <Fold key={name} kind="card" summary={summary} isOpen={files.length <= MAX_OPEN}>
            {() => <Code code={clip(parts[index] ?? '', MAX_DIFF_CHARS)} language="diff" />}
          </Fold>
        );
      })}
      {files.length > MAX_LISTED && (
        <p class="quiet">The patch has {formatCount(files.length - MAX_LISTED, 'more file')}.</p>
      )}
    </>
  );
}

/** Its hunks, and of what git writes before them only a mode that is worth a look. */
function readably(part: string): string {
  const [head = ''] = part.split('\n@@', 1);
  // Text that is not UTF-8 follows its bytes as remarks.
  const notes = head
    .split('\n')
    .filter((line) => /^((old|new) mode |new file mode (?!100644)|GIT binary patch|# )/.test(line));
  return [...notes, part.slice(head.length + 1)].join('\n');
}
