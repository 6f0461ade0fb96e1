import { noteOn } from './schema-shape.js';
import { toJsDoc } from './script-syntax.js';
import { scriptToolbox, type Toolbox } from './toolbox.js';
import { TypeScriptWriter } from './typescript-types.js';

/** A tool as TypeScript sees it. */
export interface Declaration {
  /** The `declare function` that the model is shown, after any types that it needs. */
  source: string;
  /** Just `name(input: type): Promise<type>`. */
  header: string;
}

/** The tools' declarations, which compile together as one file. */
export function declareTools(toolbox: Toolbox): Declaration[] {
  const types = new TypeScriptWriter();

  return [...scriptToolbox(toolbox).values()].map(({ tool, binding, input, output }) => {
    const { name, parameters, takesAnyKeyword } = binding;
    const knownTypes = types.aliases.length;
    const mark = parameters.some(({ required }) => required) ? '' : '?';
    const parameter =
      parameters.length > 0 || takesAnyKeyword
        ? `input${mark}: ${types.write(input.json, input.json, `${name} input`)}`
        : '';
    const returns = types.write(output, output ?? {}, `${name} result`);

    const returnNote = output && noteOn(output, output);
    const comment = [tool.description.trim(), returnNote && `@returns ${returnNote}`]
      .filter(Boolean)
      .join('\n');
    const header = `${name}(${parameter}): Promise<${returns}>`;
    const declaration = `${comment && `${toJsDoc(comment)}\n`}declare function ${header};`;
    return { header, source: [...types.aliases.slice(knownTypes), declaration].join('\n\n') };
  });
}
