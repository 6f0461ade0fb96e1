import type { RunHeading, WorkflowInfo } from '../server/reports.js';
import { path, send, useAction, useGet } from './client.js';
import { GraphView } from './graph-view.js';
import { Await, Empty, Heading, Problem } from './parts.js';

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

interface Schema {
  type?: unknown;
  enum?: unknown[];
  anyOf?: Schema[];
  default?: unknown;
  description?: string;
  properties?: Record<string, Schema>;
  required?: string[];
}

/** Starts a workflow, with a field for each part of its input. What is no plain value is typed as JSON. */
function InputForm({ workflow: { name, input } }: { workflow: WorkflowInfo }) {
  const { act, isBusy, error } = useAction();
  const schema: Schema = input ?? { properties: {} };
  const { properties = { input: schema }, required = [] } = schema;
  const fields = Object.entries(properties).map(
    ([key, field]) => [key, withoutNull(field)] as const,
  );

  async function start(form: FormData): Promise<void> {
    const given = Object.fromEntries(
      fields.map(([key, field], index) => [
        key,
        parseField(key, field, String(form.get(`field${index}`))),
      ]),
    );
    const body = schema.properties ? { input: given } : given;
    location.hash = path`/runs/${(await send<RunHeading>(path`workflows/${name}/runs`, body)).runId}`;
  }
  return (
    <form
      class="fields"
      onSubmit={(event) => {
        event.preventDefault();
        const form = new FormData(event.currentTarget);
        void act(() => start(form));
      }}
    >
      {fields.map(([key, field], index) => (
        <label key={key} for={`${name} ${index}`}>
          <span>
            <b>{key}</b> <span class="quiet">{field.description}</span>
          </span>
          <Field
            id={`${name} ${index}`}
            name={`field${index}`}
            schema={field}
            required={required.includes(key)}
          />
        </label>
      ))}
      <Problem error={error} />
      <button type="submit" class="primary" aria-disabled={isBusy}>
        Run {name}
      </button>
    </form>
  );
}

function Field({
  schema,
  ...common
}: {
  id: string;
  name: string;
  schema: Schema;
  required: boolean;
}) {
  const choices = schema.enum ?? (schema.type === 'boolean' ? [true, false] : undefined);
  const usual = schema.default === undefined ? '' : textOf(schema.default);
  if (choices) {
    return (
      <select {...common}>
        <option value="">{usual && `${usual} (default)`}</option>
        {choices.map((choice) => (
          <option key={choice} value={JSON.stringify(choice)}>
            {textOf(choice)}
          </option>
        ))}
      </select>
    );
  }
  if (schema.type === 'string') return <textarea {...common} rows={1} placeholder={usual} />;
  if (schema.type === 'number' || schema.type === 'integer') {
    return (
      <input
        {...common}
        type="number"
        step={schema.type === 'integer' ? 1 : 'any'}
        placeholder={usual}
      />
    );
  }
  return <textarea {...common} rows={2} class="mono" placeholder={usual || 'JSON'} />;
}

/** A field that may also be null is typed as its other kind. */
function withoutNull(schema: Schema): Schema {
  const kinds = schema.anyOf ?? [schema.type].flat().map((type) => ({ type }));
  const [only, another] = kinds.filter(({ type }) => type !== 'null');
  return another ? schema : { ...schema, ...only };
}

function textOf(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}

function parseField(key: string, schema: Schema, text: string): unknown {
  if (text === '') return undefined;
  if (!schema.enum && schema.type === 'string') return text;
  if (schema.type === 'number' || schema.type === 'integer') return Number(text);
  try {
    return JSON.parse(text);
  } catch {
    throw new Error(`${key} must be JSON, such as ["a", "b"] or {"size": 3}.`);
  }
}
