import { utimesSync } from "node:fs";
import { systemCode } from "../base/errors.ts";
import { newRunId } from "../base/ids.ts";
import { callSafely, warnOnce } from "../base/warn.ts";
import type { TapeTarget } from "../engine/tape-sink.ts";
import { realClearTimeout, realSetTimeout, wallClock } from "../node/platform.ts";
import { unobserved } from "../node/scope.ts";
import { TOUCH_EVERY_MS, thisWriter } from "../storage/liveness.ts";
import { type Provenance, saveProvenance } from "../storage/provenance.ts";
import { shipInBackground } from "../storage/remote/shipping.ts";
import { Store } from "../storage/store.ts";
import type { TapeHeader } from "../tape/events.ts";
import { sealTape, sealTapeInBackground } from "../tape/seal.ts";
import { createHeader, type HeaderFields, TapeWriter } from "../tape/writer.ts";
import { type NewRun, type RunSpec, SIBLING_KEY } from "./spec.ts";
import { WorkDir } from "./work-dir.ts";

/** Where a run comes from. */
export interface Origin {
  /** The main script of a process or worker. A function has none. */
  script: string | null;
  /** Set for a worker or child process, whose tape is linked to its parent's. */
  parent?: TapeHeader["parent"];
  parentRunId?: string | undefined;
  /** The id of the tape that it follows. */
  follows?: string | undefined;
  folders?: string[] | undefined;
  /** How the process was started, where no launcher has saved that. */
  provenance?: Provenance | undefined;
}

/** The tape that one run writes. The first of a command's processes to open one gets the run's own id. */
export class RunTape implements TapeTarget {
  runId: string;
  parentRunId: string | undefined;
  /** The process made no step, so its tape is kept only in case no other process has one. */
  isSpare = false;
  /** Resolves once a function's finished tape is compressed. */
  sealed: Promise<void> | undefined;

  readonly #spec: RunSpec;
  readonly #run: NewRun;
  readonly #origin: Origin;
  readonly #store: Store;
  readonly #createdAt = wallClock().toISOString();

  constructor(spec: RunSpec, run: NewRun, origin: Origin) {
    this.#spec = spec;
    this.#run = run;
    this.#origin = origin;
    this.#store = new Store({ dir: spec.store });
    this.runId = origin.parent ? newRunId() : run.id;
    this.parentRunId = origin.parentRunId;
    if (!spec.launcher && !origin.parent) unobserved(() => shipInBackground(this.#store, run.id));
  }

  /** Events are written from the program's scope, where a file call would count as the program's own. */
  open(cutAt: number | undefined): ReturnType<TapeTarget["open"]> {
    const writer = unobserved(() => this.#create(cutAt));
    const stopTouching = unobserved(() => keepTouching(this.#store.tapePath(this.runId)));
    return {
      append: (event) => unobserved(() => writer.append(event)),
      close() {
        stopTouching();
        unobserved(() => writer.close());
      },
    };
  }

  #create(cutAt: number | undefined): TapeWriter {
    const { entry, replay, launcher } = this.#spec;
    const { script, parent, follows, provenance, folders } = this.#origin;
    const fields = headerFields(this.#run, entry, script, this.#createdAt);
    if (follows !== undefined && cutAt !== undefined) fields.forkedFrom = { run: follows, step: cutAt };
    fields.patches = replay?.patches;
    fields.process.folders = folders;

    if (parent) return this.#openLinked(fields, parent);
    if (this.isSpare && launcher?.workDir) {
      return TapeWriter.create(new WorkDir(launcher.workDir).newSparePath(), createHeader(fields));
    }
    try {
      const writer = startTape(this.#store, fields);
      if (provenance) {
        callSafely("the run's command could not be saved", () =>
          saveProvenance(this.#store, this.runId, provenance),
        );
      }
      return writer;
    } catch (error) {
      if (systemCode(error) !== "EEXIST" || !this.#store.has(fields.id)) throw error;
      this.runId = newRunId();
      return this.#openLinked(fields, { run: fields.id, key: SIBLING_KEY });
    }
  }

  /** A launcher finishes the tapes itself, since only it knows how the command ended. */
  closed(): void {
    const { launcher, entry } = this.#spec;
    if (launcher) return;
    if (entry !== "function") return unobserved(() => finishTape(this.#store, this.runId));
    // The process goes on, and may be a server with other requests to answer.
    this.sealed = unobserved(async () => {
      try {
        await sealTapeInBackground(this.#store.tapePath(this.runId));
        this.#store.noteChanged(this.runId);
      } catch (error) {
        if (this.#store.has(this.runId))
          warnOnce("the tape could not be compressed, and is kept as it is", error);
      }
    });
  }

  saveLateOutcome(decisionId: string, outcome: string): void {
    callSafely("a decision's outcome could not be saved", () =>
      unobserved(() => {
        const outcomes = { ...(this.#store.sidecar(this.runId).outcomes as object), [decisionId]: outcome };
        this.#store.updateSidecar(this.runId, { outcomes });
      }),
    );
  }

  #openLinked(fields: HeaderFields, parent: NonNullable<TapeHeader["parent"]>): TapeWriter {
    this.parentRunId = parent.run;
    return startTape(this.#store, { ...fields, id: this.runId, name: this.#origin.script, parent });
  }
}

/** Shows other hosts that a quiet tape is still being recorded. Returns a function that stops it. */
function keepTouching(path: string): () => void {
  const timer = realSetTimeout(() => {
    timer.refresh();
    try {
      utimesSync(path, wallClock(), wallClock());
    } catch {
      // The run was removed, or the tape is a spare one outside the store.
    }
  }, TOUCH_EVERY_MS).unref();
  return () => realClearTimeout(timer);
}

export function headerFields(
  { timeZone, ...run }: NewRun,
  entry: RunSpec["entry"],
  script: string | null,
  createdAt: string,
): HeaderFields & Required<Pick<TapeHeader, "process">> {
  const writer = {
    entry,
    script,
    node: process.version,
    timeZone: process.env.TZ || timeZone,
    ...thisWriter(),
  };
  return { ...run, createdAt, process: writer };
}

/** Starts a run's tape in the store. Fails with `EEXIST` if another process has. */
export function startTape(store: Store, fields: HeaderFields): TapeWriter {
  const header = createHeader(fields);
  store.create();
  const writer = TapeWriter.create(store.tapePath(header.id), header);
  store.noteAdded(header);
  return writer;
}

export function finishTape(store: Store, id: string, options?: Parameters<typeof sealTape>[1]): void {
  sealTape(store.tapePath(id), options);
  store.noteChanged(id);
}
