import type * as Unbash from "unbash";

/** Stands in a word for what only the shell knows, such as a variable's value. No real argument can hold it. */
export const UNKNOWN = "\0";

/** Redirections that open no file for writing. */
const HARMLESS_TARGET = /^(\/dev\/(null|stdout|stderr))$/;
const DESCRIPTOR = /^(\d+|-)$/;

class Unreadable extends Error {}

export interface ShellCommand {
  /** Leading assignments are words too, as they would be for `env`. */
  words: string[];
  /** The command as it was written. */
  text: string;
  writesFile: boolean;
}

/** The commands of a shell line in order, or `undefined` where it has more than lists, pipes and plain words. */
export function commandsInLine(line: string): ShellCommand[] | undefined {
  if (line.includes(UNKNOWN)) return undefined;
  // The parser is large, and most programs never need it.
  const { createRequire } = process.getBuiltinModule("node:module");
  const script = (createRequire(import.meta.url)("unbash") as typeof Unbash).parse(line);
  try {
    const commands = script.commands.flatMap((statement) => commandsIn(statement, line));
    return script.errors?.length ? undefined : commands;
  } catch (error) {
    if (error instanceof Unreadable) return undefined;
    throw error;
  }
}

function commandsIn(node: Unbash.SyntaxNode, line: string): ShellCommand[] {
  switch (node.type) {
    case "Statement":
      return commandsIn(node.command, line);
    case "AndOr":
    case "Pipeline":
      return node.commands.flatMap((command) => commandsIn(command, line));
    case "Subshell":
    case "BraceGroup": {
      const commands = node.body.commands.flatMap((command) => commandsIn(command, line));
      // A subshell's `cd` ends with it, which a flat list can only say as a move to an unknown folder.
      const moves = node.type === "Subshell" && commands.some(({ words }) => words[0] === "cd");
      return moves ? [...commands, { words: ["cd", UNKNOWN], text: "cd", writesFile: false }] : commands;
    }
    case "Command": {
      const assignments = node.prefix.filter((item) => item.type === "Assignment");
      const words = [...assignments, ...(node.name ? [node.name] : []), ...node.args].map(textOf);
      return [{ words, text: line.slice(node.pos, node.end), writesFile: node.redirects.some(writesFile) }];
    }
    default:
      throw new Unreadable();
  }
}

function writesFile(redirect: Unbash.Redirection): boolean {
  if (redirect.type === "HereDoc") {
    redirect.body.parts?.forEach(textOf);
    return false;
  }
  const target = redirect.target ? textOf(redirect.target) : UNKNOWN;
  if (redirect.type === "HereString") return false;
  // Bash opens a connection for a path under /dev/tcp.
  if (redirect.operator === "<") return /^\/dev\/(tcp|udp)\//.test(target);
  return !(HARMLESS_TARGET.test(target) || (redirect.operator.endsWith("&") && DESCRIPTOR.test(target)));
}

/** A variable keeps its name after `UNKNOWN`. Throws for an expansion that could run a command. */
function textOf(node: Unbash.SyntaxNode): string {
  switch (node.type) {
    case "Assignment":
      if (node.index) throw new Unreadable();
      return `${node.name}=${node.append ? UNKNOWN + node.name : ""}${textOf(node.value)}`;
    case "Word":
      return node.parts ? node.parts.map(textOf).join("") : node.value;
    case "DoubleQuoted":
      return node.parts.map(textOf).join("");
    case "Literal":
    case "SingleQuoted":
    case "AnsiCQuoted":
      return node.value;
    case "Glob":
      if (node.parts) node.parts.forEach(textOf);
      return node.text;
    case "SimpleExpansion":
      return UNKNOWN + node.text.slice(1);
    case "ParameterExpansion":
      if (node.index || node.prefix || (node.operation && node.operation.type !== "Default"))
        throw new Unreadable();
      return UNKNOWN + node.parameter + (node.operation ? ` ${textOf(node.operation.operand)}` : "");
    default:
      throw new Unreadable();
  }
}
