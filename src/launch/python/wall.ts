import { lstatSync } from "node:fs";
import { attempt } from "../../base/attempt.ts";
import type { Attempt } from "../../engine/boundary.ts";
import type { Scope } from "../../engine/run.ts";
import { isWithin } from "../../node/files/paths.ts";
import { filesOf, type WriteKind } from "../../node/files/run-files.ts";
import { familyOf } from "../../node/process/family.ts";
import type { FilesSpec } from "../spec.ts";

/** Decides on what Python's audit hook reports. Python cannot see a view inside Node, so it may refuse more. */
export class PythonWall {
  readonly #privateFolders: readonly string[];
  /** On the real files, the paths that did not exist before the run. */
  readonly #created = new Set<string>();
  /** By tool: what to call once its commands have had their effect. */
  readonly #afterCommands = new Map<Scope, () => void>();

  constructor(files: FilesSpec) {
    this.#privateFolders = files.view?.passThrough ?? [];
  }

  blocks(scope: Scope, attempt: Attempt): boolean {
    const { run } = scope;
    const isContained = familyOf(run)?.isContained === true && !run.strategy.isLive;
    if (!isContained && guardOf(scope).blocked(attempt)) return true;
    if (attempt.what === "process" && scope.tool && !this.#afterCommands.has(scope))
      this.#afterCommands.set(scope, filesOf(scope)?.beforeCommand(scope) ?? (() => {}));
    return false;
  }

  /** `path` is absolute, and leads through no link. */
  blocksWrite(scope: Scope, path: string, kind: WriteKind): boolean {
    if (!this.#mayWrite(scope, path, kind)) {
      scope.run.strategy.refuseWrite?.(scope.run.scrubber.redact(path));
      return true;
    }
    filesOf(scope)?.beforeWrite(scope, path, kind);
    return false;
  }

  /** Whether an append to `path` would repeat one that the real file holds, as before the cut of `resume`. */
  repeatsAppend(scope: Scope, path: string): boolean {
    return filesOf(scope)?.becomesReal === true && !this.#mayWrite(scope, path, "append");
  }

  toolEnds(scope: Scope): void {
    this.#afterCommands.get(scope)?.();
    this.#afterCommands.delete(scope);
  }

  #mayWrite(scope: Scope, path: string, kind: WriteKind): boolean {
    const files = filesOf(scope);
    if (!files?.view || files.view.isReleased || this.#created.has(path)) return true;
    if (this.#privateFolders.some((folder) => isWithin(folder, path))) return true;
    if (attempt(() => lstatSync(path))) return false;
    // Before its cut, a run on the real files may add to them, and must not repeat a change.
    if (files.becomesReal) this.#created.add(path);
    return files.becomesReal || kind === "remove";
  }
}

/** A tool that runs again on replay, such as a sub-agent, is held to the wall of the code around it. */
function guardOf(scope: Scope): Scope {
  const { tool, run } = scope;
  return tool?.runsOnReplay && !tool.isCommand ? guardOf(tool.parent?.inner ?? run.root) : scope;
}
