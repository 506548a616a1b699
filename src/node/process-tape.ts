import { join } from "node:path";
import { systemCode } from "../base/errors.ts";
import { newRunId } from "../base/ids.ts";
import type { TapeTarget } from "../engine/tape-sink.ts";
import { saveProvenance } from "../storage/provenance.ts";
import { Store } from "../storage/store.ts";
import { createHeader, type HeaderFields, TapeWriter } from "../tape/writer.ts";
import { describeProcess, finishTape, startTape } from "./new-tape.ts";
import { type Link, type NewRun, type Plan, SIBLING_KEY, WORK_FILES } from "./plan.ts";

interface ProcessTapeOptions {
  plan: Plan;
  run: NewRun;
  link: Link | undefined;
  script: string;
  /** The run that this one is a fork of. */
  forkOf: string | undefined;
}

/** Where one thread's tape goes. The first of a command's processes to open one gets the run's own id. */
export class ProcessTape implements TapeTarget {
  runId: string;
  parentRunId: string | undefined;
  /** This process crossed nothing, so its tape is only kept in case no other has one. */
  isSpare = false;

  readonly #options: ProcessTapeOptions;
  readonly #store: Store;
  readonly #cwd = process.cwd();

  constructor(options: ProcessTapeOptions) {
    const { plan, run, link } = options;
    this.#options = options;
    this.#store = new Store({ dir: plan.store });
    this.runId = link ? newRunId() : run.id;
    this.parentRunId = link?.parent.run;
  }

  open(createdAt: string, cutAt: number | undefined): TapeWriter {
    const { plan, link, script, forkOf } = this.#options;
    const { timeZone, ...run } = this.#options.run;
    const fields: HeaderFields = {
      ...run,
      createdAt,
      process: describeProcess(plan.proxy ? "proxy" : "program", script, process.env.TZ ?? timeZone),
      forkedFrom: forkOf !== undefined && cutAt !== undefined ? { run: forkOf, step: cutAt } : undefined,
      patches: plan.play?.patches,
    };
    if (link) return this.#openLinked(fields, link.parent);
    if (this.isSpare && plan.workDir) {
      const path = join(plan.workDir, `${WORK_FILES.spare}${process.hrtime.bigint()}`);
      return TapeWriter.create(path, createHeader(fields));
    }
    try {
      const writer = startTape(this.#store, fields);
      if (plan.launcher === undefined) this.#rememberCommand();
      return writer;
    } catch (error) {
      if (systemCode(error) !== "EEXIST" || !this.#store.has(run.id)) throw error;
      this.runId = newRunId();
      return this.#openLinked(fields, { run: run.id, key: SIBLING_KEY });
    }
  }

  /** Where there is a launcher, it finishes the tapes, since only it knows how the command ended. */
  closed(): void {
    if (this.#options.plan.launcher === undefined) finishTape(this.#store, this.runId);
  }

  #openLinked(fields: HeaderFields, parent: Link["parent"]): TapeWriter {
    this.parentRunId = parent.run;
    return startTape(this.#store, { ...fields, id: this.runId, name: this.#options.script, parent });
  }

  #rememberCommand(): void {
    const command = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
    saveProvenance(this.#store, this.runId, { command, cwd: this.#cwd });
  }
}
