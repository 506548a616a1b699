import { closeSync, existsSync, openSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { threadId } from "node:worker_threads";
import { callSafely } from "../base/warn.ts";
import { Script } from "../engine/replay/script.ts";
import { bufferSource } from "../tape/bytes.ts";
import { openTapeIn } from "../tape/linked.ts";
import { Tape } from "../tape/tape.ts";
import { createHeader } from "../tape/writer.ts";
import { type Link, type PlannedTape, SIBLING_KEY, type ThreadReport, WORK_FILES } from "./plan.ts";

interface Casting {
  tapes: PlannedTape[];
  workDir: string;
  link: Link | undefined;
  script: string;
  /** The launcher started this very process, so it plays the run's own tape whatever its script is called. */
  isTheCommand: boolean;
}

/** Which of a run's tapes one thread plays. Threads settle that among themselves, through the work folder. */
export class Part {
  /** `undefined` for a thread that the recording has no tape of. */
  readonly tape: PlannedTape | undefined;
  readonly isRoot: boolean;
  /** The tapes of the children that this thread had. */
  readonly children: PlannedTape[];
  /** False where the tape was recorded from another script, so that this one may not be meant to play it. */
  isClaimed = false;
  readonly #workDir: string;

  constructor({ tapes, workDir, link, script, isTheCommand }: Casting) {
    this.#workDir = workDir;
    const candidates = tapes.filter((tape, index) =>
      link ? link.tapes?.includes(tape.id) : index === 0 || tape.parent?.key === SIBLING_KEY,
    );
    this.tape =
      candidates.find((tape) => (isTheCommand || tape.script === script) && this.claim(tape)) ??
      candidates.find((tape) => !existsSync(this.#claimPath(tape)));
    this.isRoot = this.tape !== undefined && this.tape === tapes[0];
    this.children = tapes.filter(({ parent }) => parent !== undefined && parent.run === this.tape?.id);
  }

  /** Without a tape the script is empty, and whatever the thread asks for is a divergence. */
  load(): Script {
    if (this.tape) return new Script(openTapeIn(this.tape.path, this.tape.id));
    const header = createHeader({ id: "none", createdAt: new Date(0).toISOString() });
    const lines = [header, { type: "run.end", t: 0, status: "completed" }].map((line) =>
      JSON.stringify(line),
    );
    return new Script(new Tape(bufferSource(Buffer.from(lines.join("\n"))), "no tape"));
  }

  claim(tape = this.tape): boolean {
    try {
      if (tape) closeSync(openSync(this.#claimPath(tape), "wx"));
      this.isClaimed = true;
      return true;
    } catch {
      return false;
    }
  }

  report(report: Omit<ThreadReport, "tape">): void {
    const path = join(this.#workDir, `${WORK_FILES.report}${process.hrtime.bigint()}-${threadId}`);
    const text = JSON.stringify({ ...report, tape: this.tape?.id ?? "" });
    callSafely("the replay could not be reported", () => writeFileSync(path, text));
  }

  #claimPath({ id }: PlannedTape): string {
    return join(this.#workDir, WORK_FILES.claim + id);
  }
}
