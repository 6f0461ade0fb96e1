import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { relative } from 'node:path';
import ts from 'typescript';
import { PublicTypes } from './reference/types.js';

/**
 * Puts each option's description and default into the declaration of its schema, for editors to
 * show on hover. The compiler writes no default there, and drops the comment of a property that
 * came from another file, or through `.extend` or `.pick`.
 * @param {string} folder Holds the declarations of src/.
 */
export function describeDeclarations(folder) {
  if (!existsSync(`${folder}/index.d.ts`)) return;
  const types = new PublicTypes('src');

  for (const source of types.program.getSourceFiles()) {
    const path = `${folder}/${relative('src', source.fileName).replace(/\.ts$/, '.d.ts')}`;
    if (source.isDeclarationFile || !existsSync(path)) continue;

    let text = readFileSync(path, 'utf8');
    const declared = variablesIn(ts.createSourceFile(path, text, ts.ScriptTarget.Latest, true));
    const edits = declared.flatMap(({ name, type: node }) => {
      const original = variablesIn(source).find((each) => each.name.getText() === name.getText());
      const input = original && inputOf(types, original);
      return node && input ? editsIn(types, node, input, []) : [];
    });
    for (const { start, end, comment } of edits.reverse()) {
      text = text.slice(0, start) + comment + text.slice(end);
    }
    if (edits.length > 0) writeFileSync(path, text);
  }
}

/** @param {ts.SourceFile} file */
function variablesIn(file) {
  return file.statements
    .filter(ts.isVariableStatement)
    .flatMap((each) => each.declarationList.declarations);
}

/**
 * What `z.input` gives for a variable, if it is a schema.
 * @param {PublicTypes} types
 * @param {ts.VariableDeclaration} variable
 */
function inputOf(types, variable) {
  const internals = types.checker.getTypeAtLocation(variable).getProperty('_zod');
  const input = internals && types.typeOf(internals).getProperty('input');
  return input && types.typeOf(input);
}

/**
 * The comment for each property under `node`, in the file's order, and the text that it replaces.
 * @param {PublicTypes} types
 * @param {ts.Node} node
 * @param {ts.Type} input
 * @param {string[]} above
 * @returns {{ start: number, end: number, comment: string }[]}
 */
function editsIn(types, node, input, above) {
  const path = ts.isPropertySignature(node) ? [...above, node.name.getText()] : above;
  const property = path === above ? undefined : types.propertyAt(input, path);
  const description = property && types.describe(property);
  const edits = [];
  if (description) {
    const indent =
      /\n *$/.exec(node.getSourceFile().text.slice(node.pos, node.getStart()))?.[0] ?? ' ';
    edits.push({
      start: node.pos,
      end: node.getStart(),
      comment: `${indent}/** ${description} */${indent}`,
    });
  }
  node.forEachChild((child) => void edits.push(...editsIn(types, child, input, path)));
  return edits;
}
