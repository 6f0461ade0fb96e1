import type { WorkflowInfo } from '../server/reports.js';
import { path, startRun, useAction, useGet } from './client.js';
import { GraphView } from './graph-view.js';
import { Await, Empty, Problem } from './parts.js';

/** Each workflow, with its graph and a form that starts it. */
export function WorkflowList() {
  const listed = useGet<{ workflows: WorkflowInfo[] }>('workflows');
  return (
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
  const { submit, isBusy, error } = useAction();
  const schema: Schema = input ?? { properties: {} };
  const { properties = { input: schema }, required = [] } = schema;
  const fields = Object.entries(properties).map(([key, field], index) => {
    return { key, id: `${name} ${index}`, schema: withoutNull(field) };
  });

  const onSubmit = submit(async (form) => {
    const given = Object.fromEntries(
      fields.map(({ key, id, schema }) => [key, parseField(key, schema, String(form.get(id)))]),
    );
    await startRun(path`workflows/${name}/runs`, schema.properties ? { input: given } : given);
  });
  return (
    <form class="fields" onSubmit={onSubmit}>
      {fields.map(({ key, id, schema }) => (
        <label key={key} for={id}>
          <span>
            <b>{key}</b> <span class="quiet">{schema.description}</span>
          </span>
          <Field id={id} schema={schema} required={required.includes(key)} />
        </label>
      ))}
      <Problem error={error} />
      <button type="submit" class="primary" aria-disabled={isBusy}>
        Run {name}
      </button>
    </form>
  );
}

function Field({ id, schema, required }: { id: string; schema: Schema; required: boolean }) {
  const common = { id, name: id, required };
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
    const step = schema.type === 'integer' ? 1 : 'any';
    return <input {...common} type="number" step={step} placeholder={usual} />;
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
