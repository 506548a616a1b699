import { basename } from "node:path";
import { wrapMethod } from "../platform.ts";
import { currentScope } from "../scope.ts";
import { Command, pairsOf } from "./command.ts";
import { familyOf } from "./family.ts";

/** `process.execve` ends this process's tape, and the program that takes its place is linked to it like a child. */
export function watchExecve(): void {
  if (!("execve" in process)) return;
  wrapMethod(process, "execve", (original) => (file: string, args: string[] = [], env = process.env) => {
    const scope = currentScope();
    const family = scope && !scope.tool ? familyOf(scope.run) : undefined;
    const options = { file, args, envPairs: pairsOf(env), stdio: ["inherit", "inherit", "inherit"] };
    const command = family && Command.admit(scope, options, true);
    if (!command) {
      const target = `${basename(file)} (execve)`;
      if (scope?.blocked({ what: "process", target })) throw new Error(`Retake's replay blocked ${target}`);
      return original.call(process, file, args, env);
    }
    const linked = command.linkedEnv ?? env;
    const [program, ...rest] = family.endFor([file, ...args.slice(1)], linked);
    return original.call(process, program, program === file ? args : [program, ...rest], linked);
  });
}
