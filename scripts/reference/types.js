/** Reads the package's public types, with their descriptions, through the TypeScript compiler. */
import { readFileSync } from 'node:fs';
import { posix } from 'node:path';
import ts from 'typescript';

const OBJECT = ts.TypeFlags.Object | ts.TypeFlags.Intersection;

/** What users know these unexported types as. @type {Record<string, string>} */
const KNOWN_AS = {
  AiSdkModelOf: 'LanguageModel',
  Delegate: 'Agent | Toolsmith',
  ToolLibrary: 'Registry | Toolsmith',
};

/** The types that the entry points export, and what can be asked of them. */
export class PublicTypes {
  /** Each by its exported name, with the entry point to import it from. */
  exports = /** @type {Map<string, { symbol: ts.Symbol, type: ts.Type, from: string }>} */ (
    new Map()
  );

  /** @param {'src' | 'dist'} folder `dist` has the types as users get them. */
  constructor(folder) {
    /** @type {{ name: string, exports: Record<string, { types?: string }> }} */
    const { name, exports } = JSON.parse(readFileSync('package.json', 'utf8'));
    const entries = Object.entries(exports).flatMap(([path, { types }]) => {
      const file = folder === 'dist' ? types : types?.replace(/dist(.*)\.d\.ts$/, 'src$1.ts');
      return file ? { from: posix.join(name, path), file } : [];
    });
    const { config } = ts.readConfigFile('tsconfig.json', ts.sys.readFile);
    const { options } = ts.convertCompilerOptionsFromJson(config.compilerOptions, '.');
    this.program = ts.createProgram(
      entries.map(({ file }) => file),
      options,
    );
    this.checker = this.program.getTypeChecker();

    for (const { from, file } of entries) {
      const source = this.program.getSourceFile(file);
      const module = source && this.checker.getSymbolAtLocation(source);
      if (!module) throw new Error(`${file} is missing. Run \`npm run build\`.`);
      for (const exported of this.checker.getExportsOfModule(module)) {
        const isAlias = exported.flags & ts.SymbolFlags.Alias;
        const symbol = isAlias ? this.checker.getAliasedSymbol(exported) : exported;
        if (!(symbol.flags & ts.SymbolFlags.Type)) continue;
        const type = this.checker.getDeclaredTypeOfSymbol(symbol);
        this.exports.set(exported.name, { symbol, type, from });
      }
    }
  }

  /** @param {string} name */
  named(name) {
    const found = this.exports.get(name);
    if (!found) throw new Error(`No entry point exports the type ${name}.`);
    return found;
  }

  /**
   * The name that users import a type by, if they can.
   * @param {ts.Type} type
   */
  exportedName(type) {
    const own = [type.aliasSymbol, type.getSymbol()];
    return [...this.exports].find(([, { symbol }]) => own.includes(symbol))?.[0];
  }

  /**
   * The members of a union, or else the type alone.
   * @param {ts.Type} type
   */
  formsOf(type) {
    const forms = type.isUnion() ? type.types : [type];
    return forms.filter(({ flags }) => !(flags & ts.TypeFlags.Undefined));
  }

  /**
   * The objects that a value may be, or may hold as a list or a record.
   * @param {ts.Type} type
   * @returns {ts.Type[]}
   */
  objectsIn(type) {
    return this.formsOf(type).flatMap((form) => {
      if (!(form.flags & OBJECT)) return [];
      const item = this.checker.isArrayType(form)
        ? form.getNumberIndexType()
        : form.getStringIndexType();
      return item ? this.objectsIn(item) : form;
    });
  }

  /**
   * The property that a path of names leads to, through unions, lists and records.
   * @param {ts.Type} type
   * @param {string[]} path
   * @returns {ts.Symbol | undefined}
   */
  propertyAt(type, [name = '', ...below]) {
    const found = this.objectsIn(type).flatMap((object) => object.getProperty(name) ?? []);
    if (below.length === 0) return found[0];
    return found.map((each) => this.propertyAt(this.typeOf(each), below)).find(Boolean);
  }

  /** @param {ts.Symbol} property */
  typeOf(property) {
    return this.checker.getTypeOfSymbol(property);
  }

  /**
   * A doc comment on one line, and then the default that the property's schema gives.
   * @param {ts.Symbol} symbol
   */
  describe(symbol) {
    const comment = oneLine(ts.displayPartsToString(symbol.getDocumentationComment(this.checker)));
    const usual = comment.includes('Default:')
      ? undefined
      : this.#defaultIn(symbol.declarations?.[0]);
    return usual
      ? `${comment} Default: ${usual}${usual.endsWith('.`') ? '' : '.'}`.trim()
      : comment;
  }

  /**
   * Follows a schema such as `z.int().min(1).default(6)` back to its `.default()`.
   * @param {ts.Node | undefined} node
   * @returns {string | undefined}
   */
  #defaultIn(node) {
    if (!node) return undefined;
    if (ts.isPropertyAssignment(node) || ts.isVariableDeclaration(node)) {
      return this.#defaultIn(node.initializer);
    }
    if (ts.isIdentifier(node) || ts.isPropertyAccessExpression(node)) {
      return this.#defaultIn(this.checker.getSymbolAtLocation(node)?.declarations?.[0]);
    }
    if (!ts.isCallExpression(node) || !ts.isPropertyAccessExpression(node.expression))
      return undefined;
    const { name, expression } = node.expression;
    const [value] = node.arguments;
    return name.text === 'default' && value ? this.#show(value) : this.#defaultIn(expression);
  }

  /**
   * @param {ts.Expression} value
   * @returns {string | undefined} Nothing for one that is computed, or is an empty list.
   */
  #show(value) {
    if (ts.isArrayLiteralExpression(value)) {
      return value.elements.map((each) => this.#show(each)).join(', ') || undefined;
    }
    const type = this.checker.getTypeAtLocation(value);
    if (type.isNumberLiteral())
      return type.value < 10_000 ? String(type.value) : type.value.toLocaleString('en');
    if (type.isStringLiteral()) return `\`${type.value}\``;
    return type.flags & ts.TypeFlags.BooleanLiteral ? this.checker.typeToString(type) : undefined;
  }

  /**
   * A type in short. The fields of an object that users cannot name are given by name alone.
   * @param {ts.Type} type
   * @returns {string}
   */
  render(type) {
    const name = this.exportedName(type) ?? KNOWN_AS[type.getSymbol()?.name ?? ''];
    const isObject = (/** @type {ts.Type} */ form) => Boolean(form.flags & OBJECT);
    if (name && this.formsOf(type).every(isObject)) return name;
    if (type.isUnion()) return this.#renderUnion(type);
    if (type.flags & ts.TypeFlags.Instantiable) return 'unknown';
    if (!isObject(type)) return this.checker.typeToString(type).replaceAll('"', "'");

    const [signature] = type.getCallSignatures();
    if (signature) {
      const parameters = signature.parameters.map(
        (each) => `${each.name}: ${this.render(this.typeOf(each))}`,
      );
      return `(${parameters.join(', ')}) => ${this.render(signature.getReturnType())}`;
    }

    const item = this.checker.isArrayType(type) && type.getNumberIndexType();
    if (item) return `${this.render(item).replace(/^.*(?: \| |=>).*$/, '($&)')}[]`;
    const value = type.getStringIndexType();
    if (value) return `Record<string, ${this.render(value)}>`;
    const awaited = this.checker.getAwaitedType(type);
    if (awaited && awaited !== type) return `Promise<${this.render(awaited)}>`;

    const keys = fieldsOf(type).map((each) => each.name);
    const own = [type.getSymbol(), type.aliasSymbol].find(
      (each) => each && !each.name.startsWith('__'),
    );
    if (own && own.name !== 'Partial' && !this.isPlainData(type)) return own.name;
    if (keys.length === 0) return 'object';
    return `{ ${(keys.length > 4 ? [...keys.slice(0, 3), '…'] : keys).join(', ')} }`;
  }

  /** @param {ts.UnionType} type */
  #renderUnion(type) {
    const forms = this.formsOf(type);
    const texts = new Set(
      forms.map((form) =>
        forms.length > 1 && form.getCallSignatures().length > 0
          ? `(${this.render(form)})`
          : this.render(form),
      ),
    );
    if (texts.has('StandardSchemaV1')) return 'StandardSchemaV1 | JsonSchema';
    if (texts.has('true') && texts.delete('false')) texts.add('boolean').delete('true');

    // The compiler's own order depends on what it happened to check first.
    const rank = (/** @type {string} */ text) => Number(/^([({]|Promise<)/.test(text));
    return [...texts].sort((a, b) => rank(a) - rank(b) || a.localeCompare(b, 'en')).join(' | ');
  }

  /**
   * Whether this is an object of our own that users write out, and not a handle or a library's.
   * @param {ts.Type} type
   */
  isPlainData(type) {
    const isOwnField = (/** @type {ts.Symbol} */ { declarations: [node] = [], name }) =>
      node &&
      !name.startsWith('__@') &&
      !ts.isMethodSignature(node) &&
      !node.getSourceFile().fileName.includes('node_modules');
    if (KNOWN_AS[type.getSymbol()?.name ?? '']) return false;
    return type.getProperties().length > 0 && type.getProperties().every(isOwnField);
  }
}

/**
 * An object's properties, in the order in which they were written.
 * @param {ts.Type} type
 */
export function fieldsOf(type) {
  const fields = type.getProperties().filter(({ name }) => !name.startsWith('__@'));
  const nodeOf = (/** @type {ts.Symbol} */ field) => field.declarations?.[0];
  const owners = fields.map((field) => nodeOf(field)?.parent);
  const rank = (/** @type {ts.Symbol} */ field) => owners.indexOf(nodeOf(field)?.parent);
  return fields.toSorted(
    (a, b) => rank(a) - rank(b) || (nodeOf(a)?.pos ?? 0) - (nodeOf(b)?.pos ?? 0),
  );
}

/** @param {ts.Symbol} property */
export const isOptional = ({ flags }) => Boolean(flags & ts.SymbolFlags.Optional);

/**
 * The comment above the member of a union that holds `node`. The compiler attaches none there.
 * @param {ts.Node} node
 * @returns {string}
 */
export function commentOnMember(node) {
  const { parent } = node;
  const isInList = ts.isUnionTypeNode(parent) || ts.isArrayLiteralExpression(parent);
  if (!isInList && !ts.isSourceFile(parent)) return commentOnMember(parent);

  let before = parent.pos;
  parent.forEachChild(({ end }) => {
    if (end <= node.pos) before = end;
  });
  const above = node.getSourceFile().text.slice(before, node.getStart());
  const [, text = ''] = [...above.matchAll(/\/\*\*(.*?)\*\//gs)].at(-1) ?? [];
  return oneLine(text.replace(/^ *\* /gm, ''));
}

/** @param {string} comment */
function oneLine(comment) {
  return comment
    .replace(/\{@link (\S+?) ?\}/g, '`$1`')
    .replace(/\s+/g, ' ')
    .trim();
}
