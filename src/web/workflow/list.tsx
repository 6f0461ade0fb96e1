import { useEffect, useRef, useState } from 'preact/hooks';
import type { WorkflowInfo } from '../../server/reports.js';
import { type Issue, path, RequestError, useAction, useGet } from '../client.js';
import { useDraft, useStarter } from '../drafts.js';
import { Await, Empty, Heading, Problem } from '../parts.js';
import { Field } from './field.js';
import { GraphView } from './graph.js';
import { type Entry, readEntry } from './input.js';

/** Each workflow, with its graph and a form that starts it. */
export function WorkflowList() {
  const listed = useGet<{ workflows: WorkflowInfo[] }>('workflows');
  return (
    <>
      <Heading>Workflows</Heading>
      <Await on={listed}>
        {({ workflows }) =>
          workflows.length === 0 ? (
            <Empty title="No workflows">
              Start the server with <code>--workflow FILE</code> to run one from here.
            </Empty>
          ) : (
            workflows.map((workflow) => (
              <section key={workflow.name} class="workflow">
                <h2>{workflow.name}</h2>
                <p class="prose quiet">{workflow.description}</p>
                <GraphView phases={workflow.graph} />
                <InputForm workflow={workflow} />
              </section>
            ))
          )
        }
      </Await>
    </>
  );
}

/** The workflow's own schema judges the input, and each fault is shown by its field. */
function InputForm({ workflow: { name, input: root } }: { workflow: WorkflowInfo }) {
  const [entry = {}, setEntry] = useDraft<Entry>(`workflow ${name}`);
  const [issues, setIssues] = useState<Issue[]>([]);
  const { start } = useStarter(`workflow ${name}`);
  const { submit, isBusy, error } = useAction();
  const form = useRef<HTMLFormElement>(null);
  useEffect(
    () => form.current?.querySelector<HTMLElement>('[aria-invalid=true]')?.focus(),
    [issues],
  );

  const slot = root && { schema: root, root, isRequired: true };
  async function run(): Promise<void> {
    const { value: input, issues } = slot ? readEntry(slot, entry) : { value: {}, issues: [] };
    setIssues(issues);
    if (issues.length > 0) return;
    try {
      const { runId } = await start(path`workflows/${name}/runs`, input, () => ({ input }));
      setEntry(undefined);
      location.hash = path`/runs/${runId}`;
    } catch (error) {
      if (!(error instanceof RequestError) || error.issues.length === 0) throw error;
      setIssues(error.issues);
    }
  }

  return (
    <form ref={form} class="form" noValidate onSubmit={submit(run)}>
      {slot && (
        <Field label="Input" slot={slot} entry={entry} issues={issues} onChange={setEntry} />
      )}
      <Problem error={error} />
      <button type="submit" class="primary" aria-disabled={isBusy}>
        Run {name}
      </button>
    </form>
  );
}
