import { existsSync, utimesSync } from "node:fs";
import { systemCode } from "../base/errors.ts";
import { newRunId } from "../base/ids.ts";
import { callSafely, warnOnce } from "../base/warn.ts";
import type { LateSecret, TapeTarget } from "../engine/tape-sink.ts";
import { nextTurn, realClearTimeout, realSetTimeout, wallClock } from "../node/platform.ts";
import { unobserved } from "../node/scope.ts";
import { Scrubber } from "../redaction/scrubber.ts";
import { MAX_LEARNED } from "../redaction/secrets.ts";
import { TOUCH_EVERY_MS, thisWriter } from "../storage/liveness.ts";
import { type Provenance, saveProvenance } from "../storage/provenance.ts";
import { atOnce } from "../storage/redact-run.ts";
import { shipInBackground } from "../storage/remote/shipping.ts";
import { Store } from "../storage/store.ts";
import type { Patches, ProcessInfo, TapeEvent, TapeHeader } from "../tape/events.ts";
import { sealTape, sealTapeInBackground } from "../tape/seal.ts";
import { createHeader, type HeaderFields, TapeWriter } from "../tape/writer.ts";
import { REPORT_KEY_VARIABLE, type ReportedSecret, removeLateSecrets, reportSecret } from "./late-secrets.ts";
import { activityOf } from "./launched-run.ts";
import { LiveScrub } from "./live-scrub.ts";
import { type NewRun, type RunSpec, SIBLING_KEY } from "./spec.ts";
import { isPartOfAgent } from "./supervisor/node-below.ts";
import { SUPERVISOR_SCRIPT } from "./supervisor/supervisor.ts";
import { WorkDir } from "./work-dir.ts";

const EVENTS_PER_TURN = 500;

/** Where a run comes from. */
export interface Origin {
  /** The main script of a process or worker. A function has none. */
  script: string | null;
  launchedPackage?: string | undefined;
  /** Set for a worker or child process, whose tape is linked to its parent's. */
  parent?: TapeHeader["parent"];
  /** Set in a fork for the process that is the run, where a launcher started it. */
  launchedBy?: TapeHeader["launchedBy"];
  parentRunId?: string | undefined;
  /** The id of the tape that it follows. */
  follows?: string | undefined;
  folders?: string[] | undefined;
  /** Given for the run of a request. It is called when the tape is created. */
  startup?: (() => string[]) | undefined;
  /** How the process was started, where no controller has saved that. */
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
  /** Set where the process is ending, so that a function's tape cannot be finished in the background. */
  finishesAtOnce = false;
  /** Only a tape without a controller has one. */
  readonly live: LiveScrub | undefined;

  readonly #spec: RunSpec;
  readonly #run: NewRun;
  readonly #origin: Origin;
  readonly #store: Store;
  readonly #lateSecrets: LateSecret[] = [];
  /** Read now, since the program may clear its environment. */
  #reportKey = process.env[REPORT_KEY_VARIABLE];
  readonly #createdAt = wallClock().toISOString();

  constructor(spec: RunSpec, run: NewRun, origin: Origin) {
    this.#spec = spec;
    this.#run = run;
    this.#origin = origin;
    this.#store = new Store({ dir: spec.storeMount ?? spec.store });
    this.runId = origin.parent ? newRunId() : run.id;
    this.parentRunId = origin.parentRunId;
    this.live = spec.controller ? undefined : new LiveScrub(this.#store);
    // A process's tape may be opened only as it exits, which is too late to start shipping.
    if (spec.entry !== "function") this.#ship();
  }

  /** Events are written from the program's scope, where a file call would count as the program's own. */
  open(cutAt: number | undefined): ReturnType<TapeTarget["open"]> {
    const writer = unobserved(() => this.#create(cutAt));
    if (this.#spec.entry === "function") this.#ship();
    const stopTouching = unobserved(() => keepTouching(this.#store.tapePath(this.runId)));
    this.live?.start(this.runId, writer);
    return {
      append: (event) => unobserved(() => writer.append(this.live?.translated(event) ?? event)),
      close() {
        stopTouching();
        unobserved(() => writer.close());
      },
    };
  }

  #ship(): void {
    if (!this.#spec.controller && !this.#origin.parent)
      unobserved(() => shipInBackground(this.#store, this.runId));
  }

  #create(cutAt: number | undefined): TapeWriter {
    const { replay, controller } = this.#spec;
    const { script, parent, launchedBy, follows, provenance, folders, startup } = this.#origin;
    const entry = script === SUPERVISOR_SCRIPT ? "proxy" : script === null ? "function" : "program";
    const fields = headerFields(this.#run, startup ? "request" : entry, script, this.#createdAt);
    fields.startup = startup?.();
    if (follows !== undefined && cutAt !== undefined) fields.forkedFrom = { run: follows, step: cutAt };
    fields.patches = replay?.patches && this.#redacted(replay.patches);
    fields.launchedBy = launchedBy;
    fields.process.package = this.#origin.launchedPackage;
    fields.process.folders = folders;
    Object.assign(fields.process, controller?.writer);

    const workDir = controller?.workDir === undefined ? undefined : new WorkDir(controller.workDir);
    // An MCP server starts before its agent's first request, and makes its first step after that.
    if (workDir && isPartOfAgent()) return TapeWriter.create(workDir.newScratchPath(), createHeader(fields));
    if (this.isSpare && workDir) return TapeWriter.create(workDir.newSparePath(), createHeader(fields));
    if (parent) return this.#openLinked(fields, parent);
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

  removeLater(secret: LateSecret): void {
    // What a child knows from its start may be new to its parent.
    if (secret.t < 0 && !this.#origin.parent && !this.#origin.launchedBy) return;
    // The copy lets go of the body that the value was sliced from.
    const count = this.#lateSecrets.push(structuredClone(secret));
    // A live scrub has dealt with the older ones, or still has them.
    if (this.live && count > MAX_LEARNED) this.#lateSecrets.shift();
    const [workDir, key] = [this.#spec.controller?.workDir, this.#reportKey];
    if (workDir === undefined || key === undefined) return;
    try {
      unobserved(() => reportSecret(new WorkDir(workDir), key, { ...secret, run: this.runId }));
    } catch {
      this.#reportKey = undefined;
    }
  }

  /** A controller finishes the tapes itself, since only it knows how the command ended. */
  closed(): void {
    const { controller, entry } = this.#spec;
    const secrets = this.#lateSecrets.map((secret) => ({ ...secret, run: this.runId }));
    if (controller) {
      unobserved(() => {
        const hasReported = this.#reportKey !== undefined && existsSync(controller.workDir ?? "");
        if (!hasReported && this.#store.has(this.runId))
          atOnce(removeLateSecrets(this.#store, this.runId, secrets));
      });
      return;
    }
    for (const secret of this.live?.takePending() ?? []) secrets.push(secret);
    if (entry !== "function" || this.finishesAtOnce)
      return unobserved(() => finishTape(this.#store, this.runId, { secrets }));
    // The process goes on, and may be a server with other requests to answer.
    this.sealed = unobserved(async () => {
      try {
        await this.#finishInBackground(secrets);
        this.#store.noteChanged(this.runId);
      } catch (error) {
        if (this.#store.has(this.runId))
          warnOnce("the tape could not be compressed, and is kept as it is", error);
      }
    });
  }

  dropped(): void {
    this.live?.takePending();
  }

  /** Call this once the tape is closed. */
  removeUnlessAgent(): void {
    if (this.#store.has(this.runId) && !activityOf(this.#store, this.runId).callsModel)
      this.#store.remove(this.runId);
  }

  saveLateOutcome(decisionId: string, outcome: string): void {
    callSafely("a decision's outcome could not be saved", () =>
      unobserved(() =>
        this.#store.updateSidecar(this.runId, ({ outcomes }) => ({
          outcomes: { ...(outcomes as object), [decisionId]: outcome },
        })),
      ),
    );
  }

  async #finishInBackground(secrets: ReportedSecret[]): Promise<void> {
    const removal = removeLateSecrets(this.#store, this.runId, secrets);
    for (let count = 1; ; count++) {
      const { done, value: isSealed } = removal.next();
      if (done) return isSealed ? undefined : sealTapeInBackground(this.#store.tapePath(this.runId));
      if (count % EVENTS_PER_TURN === 0) await nextTurn();
    }
  }

  #redacted({ model, system }: Patches): Patches {
    const { redact } = new Scrubber({ patterns: this.#spec.redact, isStored: true });
    return { model, system: system && redact(system) };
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
  entry: ProcessInfo["entry"],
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

export function finishTape(
  store: Store,
  id: string,
  { secrets = [], append }: { secrets?: ReportedSecret[]; append?: TapeEvent[] } = {},
): void {
  atOnce(removeLateSecrets(store, id, secrets, { append }));
  sealTape(store.tapePath(id), { append });
  store.noteChanged(id);
}
