/**
 * `node bench/accuracy/mend-template.js < chat_template.jinja > mended.jinja` makes SmolLM3's chat
 * template fit for an agent. As published, it leaves earlier tool calls out of the prompt, and ends
 * the system message only if there are tools. It shows a tool in Python's notation, which the model
 * then copies in place of JSON. Reasoning is turned off, as a CPU has no time for it.
 */
import { text } from 'node:stream/consumers';

const CALLS = String.raw`{%- for call in message.tool_calls or [] -%}
{{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' + (call.function.arguments | tojson) + '}\n</tool_call>' -}}
{%- endfor -%}`;
const END = String.raw`{{- "<|im_end|>\n" -}}`;

/** @type {[RegExp, string][]} */
const CHANGES = [
  [/set reasoning_mode = "\/think"/, 'set reasoning_mode = "/no_think"'],
  [/\{\{- "<\|im_end\|>\\n" -\}\}\s+\{%- endif -%\}(?=\s+\{%- endif)/, `{%- endif -%}${END}`],
  [/\(tool \| string\)/, '(tool | tojson)'],
  [/\{\{- content\.lstrip.*/, `{{- content.lstrip("\\n") -}}${CALLS}${END}`],
];

let template = await text(process.stdin);
for (const [old, mended] of CHANGES) {
  if (!old.test(template)) throw new Error(`This template has no ${old}.`);
  template = template.replace(old, () => mended);
}
process.stdout.write(template);
