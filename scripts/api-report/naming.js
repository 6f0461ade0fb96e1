import ts from 'typescript';

const MODULE = 'scripts/api-report/user-module.ts';

/**
 * Throws if a user who compiles with `declaration` could not export what the API gives. Here the
 * compiler reaches such a type by its path in dist/; from node_modules it refuses.
 */
export function checkNaming() {
  const program = ts.createProgram([MODULE], {
    strict: true,
    declaration: true,
    emitDeclarationOnly: true,
    skipLibCheck: true,
    target: ts.ScriptTarget.ES2023,
    module: ts.ModuleKind.NodeNext,
    types: ['node'],
  });
  let declared = '';
  const { diagnostics } = program.emit(program.getSourceFile(MODULE), (_name, text) => {
    declared = text;
  });

  const problems = [
    ...diagnostics.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n')),
    ...new Set(declared.match(/import\("[^"]*\/dist\/[^"]*"\)\.\w+/g)),
  ];
  if (problems.length === 0) return;
  const advice = `${MODULE} needs types that users cannot name. Export each from an entry point:`;
  throw new Error([advice, ...problems].join('\n'));
}
