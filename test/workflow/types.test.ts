import ts from 'typescript';
import { expect, test } from 'vitest';

test("a workflow's types are inferred, and a wrong name does not compile", () => {
  const program = ts.createProgram(['test/workflow/typed-workflow.ts'], {
    strict: true,
    skipLibCheck: true,
    module: ts.ModuleKind.NodeNext,
    target: ts.ScriptTarget.ES2023,
    types: ['node'],
  });
  const found = program.getSemanticDiagnostics(
    program.getSourceFile('test/workflow/typed-workflow.ts'),
  );
  expect(found.map((each) => ts.flattenDiagnosticMessageText(each.messageText, '\n'))).toEqual([]);
});
