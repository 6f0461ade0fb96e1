/** Turns a cell into a script that QuickJS can run again and again. No line changes its number. */
import { type AnyNode, parse } from 'acorn';
import { transform } from 'sucrase';
import { isRecord } from '../../../core/values.js';
import { CONTROLS } from '../messages.js';

/** A cell that is ready to evaluate, or why it cannot be. */
type Rewritten =
  { script: string; endsInExpression: boolean } | { syntaxError: string; line: number };

interface Edit {
  start: number;
  end: number;
  text: string;
}

const insert = (at: number, text: string): Edit => ({ start: at, end: at, text });

/**
 * Strips types, and makes top-level declarations `var`s so that later cells can repeat them.
 * `export` is dropped, `import` throws, and a top-level `return` ends the cell with its value.
 */
export function rewrite(code: string, language: string): Rewritten {
  try {
    const source = language === 'typescript' ? stripTypes(code) : code;
    const { body } = parse(source, {
      ecmaVersion: 'latest',
      allowAwaitOutsideFunction: true,
      allowImportExportEverywhere: true,
      allowReturnOutsideFunction: true,
      preserveParens: true,
    });
    const last = body.findLast(({ type }) => type !== 'EmptyStatement');
    return {
      script: applyEdits(source, [
        ...body.flatMap((node) => emptyEnum(node, source)),
        ...body.flatMap(editStatement),
      ]),
      endsInExpression: last?.type === 'ExpressionStatement',
    };
  } catch (error) {
    if (!(error instanceof Error)) throw error;
    const line = 'loc' in error && isRecord(error.loc) ? Number(error.loc.line) : 1;
    return { syntaxError: error.message.replace(/ \(\d+:\d+\)$/, ''), line };
  }
}

function stripTypes(code: string): string {
  const options = { disableESTransforms: true, keepUnusedImports: true };
  return transform(code, { transforms: ['typescript'], ...options }).code;
}

/** An enum has become `var E; (function (E) { … })(E || (E = {}))`, which adds to an earlier one. */
function emptyEnum(statement: AnyNode, source: string): Edit[] {
  const node = statement.type === 'ExportNamedDeclaration' ? statement.declaration : statement;
  const id = node?.type === 'VariableDeclaration' ? node.declarations[0]?.id : undefined;
  const isEnum = id?.type === 'Identifier' && source.startsWith(`; (function (${id.name})`, id.end);
  return isEnum ? [insert(id.end, ' = {}')] : [];
}

function editStatement(statement: AnyNode): Edit[] {
  const { edits, returns } = editWithin(statement);
  if (!returns) return [...edits, ...editDeclaration(statement)];

  // Breaking out of a block runs `finally` clauses, as the `return` would have.
  const leave = `} if (${CONTROLS}.hasReturned()) await ${CONTROLS}.leave();`;
  return [insert(statement.start, `${CONTROLS}: {`), ...edits, insert(statement.end, leave)];
}

function editDeclaration(node: AnyNode): Edit[] {
  const { start, end } = node;
  switch (node.type) {
    case 'VariableDeclaration': {
      if (node.kind !== 'let' && node.kind !== 'const') return [];
      const bare = node.declarations.filter(({ init }) => !init);
      return [
        { start, end: start + node.kind.length, text: 'var' },
        ...bare.map((declarator) => insert(declarator.end, ' = void 0')),
        insert(end, ';'),
      ];
    }
    case 'ClassDeclaration':
      return [insert(start, `var ${node.id?.name} = `), insert(end, ';')];
    case 'ImportDeclaration':
    case 'ExportAllDeclaration':
    case 'ExportNamedDeclaration': {
      if ('declaration' in node && node.declaration) return unwrap(start, node.declaration);
      const text = node.source ? `${CONTROLS}.require(${node.source.raw});` : ';';
      return [{ start, end, text }];
    }
    case 'ExportDefaultDeclaration': {
      const { declaration } = node;
      if (declaration.type.endsWith('Declaration') && 'id' in declaration && declaration.id) {
        return unwrap(start, declaration);
      }
      return [{ start, end: declaration.start, text: 'void (' }, insert(declaration.end, ');')];
    }
    default:
      return [];
  }
}

function unwrap(exportAt: number, declaration: AnyNode): Edit[] {
  return [{ start: exportAt, end: declaration.start, text: ';' }, ...editDeclaration(declaration)];
}

/** The edits for each `import()`, and for each `return` that is in no function. */
function editWithin(statement: AnyNode): { edits: Edit[]; returns: boolean } {
  const edits: Edit[] = [];
  let returns = false;

  const found = [{ node: statement, inFunction: false }];
  for (const { node, inFunction } of found) {
    const { start, end } = node;
    if (node.type === 'ImportExpression') {
      edits.push({ start, end: start + 'import'.length, text: `${CONTROLS}.import` });
    } else if (node.type === 'ReturnStatement' && !inFunction) {
      returns = true;
      const { argument } = node;
      const [open, close] = [`{ ${CONTROLS}.return(`, `); break ${CONTROLS}; }`];
      if (!argument) edits.push({ start, end, text: open + close });
      else {
        edits.push(
          { start, end: argument.start, text: `${open}(` },
          { start: argument.end, end, text: `)${close}` },
        );
      }
    }
    for (const child of Object.values(node).flat().filter(isNode)) {
      found.push({ node: child, inFunction: inFunction || node.type.includes('Function') });
    }
  }
  return { edits, returns };
}

function isNode(value: unknown): value is AnyNode {
  return isRecord(value) && typeof value.type === 'string';
}

/** Edits that begin at one place apply in the order given, insertions first. */
function applyEdits(source: string, edits: Edit[]): string {
  let script = '';
  let at = 0;
  for (const { start, end, text } of edits.toSorted((a, b) => a.start - b.start || a.end - b.end)) {
    script += source.slice(at, start) + text + source.slice(start, end).replace(/[^\n]/g, '');
    at = end;
  }
  return script + source.slice(at);
}
