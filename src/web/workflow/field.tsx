import { Plus, X } from 'lucide-preact';
import { useId } from 'preact/hooks';
import { partsOf, partWithDefault } from '../../tools/schema-shape.js';
import type { Issue } from '../client.js';
import { Button, IconButton } from '../parts.js';
import { constantOf, type Entry, type Form, formsOf, isAlwaysOpen, type Slot } from './input.js';

interface FieldProps {
  label: string;
  slot: Slot;
  entry: Entry;
  /** Their paths begin here. */
  issues: Issue[];
  onChange(entry: Entry): void;
  onRemove?(): void;
}

/** The controls for one place in a workflow's input, with what is wrong there. */
export function Field(props: FieldProps) {
  const { label, slot, entry, issues, onChange, onRemove } = props;
  const id = useId();
  const { forms, isNullable } = formsOf(slot);
  const form = forms[entry.form ?? 0] ?? forms[0];
  if (!form) return null;

  const inner = entry.isNull ? [] : innerKeysOf(form, entry, slot);
  const faults = issues.filter(({ path: [key] }) => key === undefined || !inner.includes(key));
  const usual = partWithDefault(slot.schema, slot.root);
  const notes = [
    partsOf(slot.schema, slot.root).find(({ description }) => description)?.description,
    usual ? `Default: ${textOf(usual.default)}` : !slot.isRequired && 'Optional',
  ];
  const isGroup = form.control === 'list' || form.control === 'object';
  const [Holder, Name] = isGroup ? (['fieldset', 'b'] as const) : (['div', 'label'] as const);

  return (
    <Holder class="field" aria-label={isGroup ? label : undefined}>
      <div class="row">
        <Name for={isGroup ? undefined : id}>{label}</Name>
        <span id={`${id}-note`} class="quiet grow">
          {notes.filter(Boolean).join(' · ')}
        </span>
        {forms.length > 1 && (
          <select
            aria-label={`Kind of ${label}`}
            value={entry.form ?? 0}
            onChange={({ currentTarget }) => {
              const chosen = Number(currentTarget.value);
              onChange({
                form: chosen,
                ...(forms[chosen]?.control === 'object' && { fields: {} }),
              });
            }}
          >
            {forms.map(({ name }, index) => (
              <option key={index} value={index}>
                {name}
              </option>
            ))}
          </select>
        )}
        {isNullable && (
          <label class="quiet check">
            <input
              type="checkbox"
              aria-label={`None for ${label}`}
              checked={entry.isNull ?? false}
              onChange={({ currentTarget }) =>
                onChange({ ...entry, isNull: currentTarget.checked })
              }
            />
            None
          </label>
        )}
        {onRemove && <IconButton label={`Remove ${label}`} icon={X} onClick={onRemove} />}
      </div>
      {entry.isNull ? null : isGroup ? (
        <Group {...props} form={form} />
      ) : (
        <Control
          id={id}
          form={form}
          isWrong={faults.length > 0}
          entry={entry}
          onChange={onChange}
        />
      )}
      <p id={`${id}-fault`} class="bad cause" role={faults.length > 0 ? 'alert' : undefined}>
        {faults
          .map(({ path, message }) =>
            [path.join('.'), message.replace(/[^.!?]$/, '$&.')].filter(Boolean).join(': '),
          )
          .join(' ')}
      </p>
    </Holder>
  );
}

/** The keys of the places within one that are drawn, and so show their own faults. */
function innerKeysOf(form: Form, { items = [], fields }: Entry, slot: Slot): string[] {
  if (form.control === 'list') return [...items.keys()].map(String);
  if (form.control !== 'object' || !(fields || isAlwaysOpen(slot))) return [];
  return form.fields.filter((field) => constantOf(field) === undefined).map(({ key }) => key);
}

function Group({ label, slot, form, entry, issues, onChange }: FieldProps & { form: Form }) {
  const within = (key: string) =>
    issues.flatMap(({ path: [first, ...path], message }) =>
      first === key ? [{ path, message }] : [],
    );
  const add = (change: Entry) => (
    <Button class="plain" onClick={() => onChange({ ...entry, ...change })}>
      <Plus /> Add <span class="hidden">to {label}</span>
    </Button>
  );

  if (form.control === 'list') {
    const { items = [] } = entry;
    return (
      <div class="inner">
        {items.map((item, index) => (
          <Field
            key={index}
            label={`${label} ${index + 1}`}
            slot={form.item}
            entry={item}
            issues={within(String(index))}
            onChange={(changed) => onChange({ ...entry, items: items.with(index, changed) })}
            onRemove={() => onChange({ ...entry, items: items.toSpliced(index, 1) })}
          />
        ))}
        {add({ items: [...items, {}] })}
      </div>
    );
  }

  if (form.control !== 'object') return null;
  if (!entry.fields && !isAlwaysOpen(slot)) return <div class="inner">{add({ fields: {} })}</div>;
  const given = new Map(Object.entries(entry.fields ?? {}));
  const drawn = innerKeysOf(form, entry, slot);
  return (
    <div class="inner">
      {form.fields
        .filter(({ key }) => drawn.includes(key))
        .map((field) => (
          <Field
            key={field.key}
            label={field.key}
            slot={field}
            entry={given.get(field.key) ?? {}}
            issues={within(field.key)}
            onChange={(changed) =>
              onChange({ ...entry, fields: { ...entry.fields, [field.key]: changed } })
            }
          />
        ))}
      {!isAlwaysOpen(slot) && (
        <Button class="plain" onClick={() => onChange({ form: entry.form })}>
          <X /> Leave out <span class="hidden">{label}</span>
        </Button>
      )}
    </div>
  );
}

function Control(
  props: Pick<FieldProps, 'entry' | 'onChange'> & { id: string; form: Form; isWrong: boolean },
) {
  const { id, form, isWrong, entry, onChange } = props;
  const common = {
    id,
    value: entry.text ?? '',
    'aria-invalid': isWrong,
    'aria-describedby': `${id}-note ${id}-fault`,
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) =>
      onChange({ ...entry, text: currentTarget.value }),
  };

  if (form.control === 'choice') {
    return (
      <select {...common}>
        <option value="">Choose…</option>
        {form.choices.map((choice, index) => (
          <option key={index} value={JSON.stringify(choice)}>
            {textOf(choice)}
          </option>
        ))}
      </select>
    );
  }
  if (form.control === 'text') return <textarea {...common} rows={1} />;
  if (form.control === 'json')
    return <textarea {...common} rows={2} class="mono" placeholder="JSON" />;
  if (form.control === 'number') return <input {...common} type="text" autocomplete="off" />;
  return form.control === 'date' ? (
    <input {...common} type="date" />
  ) : (
    <input {...common} type="datetime-local" />
  );
}

function textOf(value: unknown): string {
  if (typeof value === 'boolean') return value ? 'yes' : 'no';
  return typeof value === 'string' && value ? value : JSON.stringify(value);
}
