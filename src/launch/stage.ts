import { RetakeError } from "../base/errors.ts";
import { Script } from "../engine/replay/script.ts";
import type { PlannedTape } from "../node/plan.ts";
import { loadConfig } from "../storage/config.ts";
import { findRun } from "../storage/find-run.ts";
import { linkedRuns } from "../storage/linked-runs.ts";
import { loadProvenance, type Provenance } from "../storage/provenance.ts";
import type { Store } from "../storage/store.ts";
import type { TapeHeader } from "../tape/events.ts";
import { embeddedTapes } from "../tape/linked.ts";
import { Tape } from "../tape/tape.ts";
import type { Launch } from "./program.ts";

export interface StageOptions extends Launch {
  store: Store;
  run: string;
  /** Without it, the recorded command is used, if the run was recorded into this store on this machine. */
  command?: string[] | undefined;
  runTools?: boolean | undefined;
  ignoreFields?: string[] | undefined;
}

/** A run made ready to be played to a program. */
export interface Stage {
  script: Script;
  tapes: PlannedTape[];
  /** What to start, where, and under which policy and patterns. */
  provenance: Provenance;
  ignoreFields: string[];
}

/** Reads a run's tape whole, and gives it to `use`. */
export async function withScript<Result>(
  store: Store,
  run: string,
  use: (script: Script, isInStore: boolean) => Promise<Result>,
): Promise<Result> {
  const { id, path } = findRun(store, run);
  const tape = Tape.open(path);
  try {
    return await use(new Script(tape), id !== undefined);
  } finally {
    tape.close();
  }
}

export function prepareStage(script: Script, isInStore: boolean, options: StageOptions): Stage {
  const { store } = options;
  const { header, label: path } = script.tape;
  const local = isInStore ? loadProvenance(store, header.id) : undefined;
  const started = options.command?.length
    ? { command: options.command, cwd: options.cwd ?? process.cwd() }
    : local;
  if (!started) throw needsCommand(header);

  if (header.process?.entry === "program" && header.process.script === null && !options.runTools) {
    throw new RetakeError(
      "refused",
      `No Node process was recorded in run ${header.id}, so its command would simply run again`,
      {
        hint: "Record a program in another language with `retake record --proxy`, or pass --run-tools to run it anyway.",
      },
    );
  }

  const config = loadConfig(started.cwd);
  const linked = isInStore
    ? linkedRuns(store, header.id).map((child) => ({ path: store.tapePath(child.id), header: child }))
    : embeddedTapes(script.tape).map((child) => ({ path, header: child.header }));
  return {
    script,
    tapes: [{ path, header }, ...linked].map((tape) => ({
      id: tape.header.id,
      path: tape.path,
      script: tape.header.process?.script ?? null,
      parent: tape.header.parent,
    })),
    provenance: { ...local, ...started, redact: { ...config.redact, ...local?.redact } },
    ignoreFields: [
      ...new Set([
        ...(header.ignoreFields ?? []),
        ...(config.ignoreFields ?? []),
        ...(options.ignoreFields ?? []),
      ]),
    ],
  };
}

function needsCommand(header: TapeHeader): RetakeError {
  if (header.process?.entry === "function") {
    return new RetakeError(
      "refused",
      `Run ${header.id} was recorded from a function, so it names no command`,
      {
        hint: "Use `replay(id, fn)` from the library, or add a program that makes the same calls: `-- CMD…`.",
      },
    );
  }
  const message = `Run ${header.id} was not recorded into this store on this machine, and a tape never chooses what is executed`;
  const recorded = header.command ? ` It says that it ran: ${header.command.join(" ")}` : "";
  return new RetakeError("refused", message, {
    hint: `Name the command yourself, by adding \`-- CMD…\`.${recorded}`,
  });
}
