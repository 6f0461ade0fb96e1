import type { WorkflowInfo } from '../../server/reports.js';
import { useGet } from '../hooks.js';
import { Heading } from '../parts/heading.js';
import { Await, Empty } from '../parts/states.js';
import { GraphView } from './graph-view.js';
import { InputForm } from './input-form.js';

/** Each workflow, with its graph and a form that starts it. */
export function WorkflowsPage() {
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
