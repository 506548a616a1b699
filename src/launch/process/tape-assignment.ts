import { LoadedTape } from "../../engine/replay/loaded-tape.ts";
import { bufferSource } from "../../tape/bytes.ts";
import { openTapeIn } from "../../tape/linked.ts";
import { Tape } from "../../tape/tape.ts";
import { createHeader } from "../../tape/writer.ts";
import { launchersOf } from "../followed-tapes.ts";
import { type Link, SIBLING_KEY, type TapeRef } from "../spec.ts";
import { SUPERVISOR_SCRIPT } from "../supervisor/supervisor.ts";
import type { WorkDir } from "../work-dir.ts";

interface Thread {
  link: Link | undefined;
  script: string;
  /** The controller started this very process, so it follows the first process's tape whatever its script is called. */
  isTheCommand: boolean;
}

/** Which of a run's tapes one thread follows. Threads settle that among themselves, through the work folder. */
export class TapeAssignment {
  /** `undefined` for a thread that the recording has no tape of. */
  readonly tape: TapeRef | undefined;
  readonly isRoot: boolean;
  /** Whether its process led to the run's own. */
  readonly isLauncher: boolean;
  /** Whether it is a launcher, or another process that one of them started, such as an earlier try of the run's own. */
  readonly isAroundRoot: boolean;
  /** The tapes of the children that this thread had. */
  readonly children: TapeRef[];
  /** False where the tape was recorded from another script, so that it may be meant for another process. */
  readonly isClaimed: boolean;
  readonly #all: TapeRef[];
  readonly #toRoot: (string | undefined)[];

  constructor(tapes: TapeRef[], workDir: WorkDir, { link, script, isTheCommand }: Thread) {
    const launchers = launchersOf(tapes);
    const first = tapes.find(({ id }) => id === launchers.at(-1));
    // A command may also start the run's own script without its launchers.
    const unlinked = tapes.filter((tape, index) => index === 0 || tape.parent?.key === SIBLING_KEY);
    const offered = link
      ? tapes.filter(({ id }) => link.tapes?.includes(id))
      : [...(first ? [first] : []), ...unlinked];
    const isSupervisor = script === SUPERVISOR_SCRIPT;
    const candidates = offered.filter((tape) => (tape.script === SUPERVISOR_SCRIPT) === isSupervisor);
    const claim = (tape: TapeRef) => workDir.claim(tape.id);
    const claimed =
      candidates.find((tape) => tape.script === script && claim(tape)) ??
      (isTheCommand ? candidates.find(claim) : undefined);
    this.tape = claimed ?? candidates.find((tape) => !workDir.isClaimed(tape.id));
    this.isClaimed = claimed !== undefined;
    this.isRoot = this.tape !== undefined && this.tape === tapes[0];
    this.isLauncher = launchers.includes(this.tape?.id ?? "");
    this.isAroundRoot = this.isLauncher || (!this.isRoot && launchers.includes(this.tape?.parent?.run ?? ""));
    this.#all = tapes.toSorted((a, b) => Number(b.script === script) - Number(a.script === script));
    this.#toRoot = [tapes[0]?.id, ...launchers];
    this.children = tapes.filter(({ parent }) => parent !== undefined && parent.run === this.tape?.id);
  }

  /** Whether this is the run's own tape, or that of one of its launchers. */
  leadsToRoot(id: string): boolean {
    return this.#toRoot.includes(id);
  }

  /** Every tape of the run, and first those of this thread's script. */
  loadAll(): LoadedTape[] {
    return this.#all.map(({ path, id }) => new LoadedTape(openTapeIn(path, id)));
  }

  /** A thread without a tape gets an empty one, so that whatever it asks for is a divergence. */
  load(): LoadedTape {
    if (this.tape) return new LoadedTape(openTapeIn(this.tape.path, this.tape.id));
    const header = createHeader({ id: "none", createdAt: new Date(0).toISOString() });
    const lines = [header, { type: "run.end", t: 0, status: "completed" }].map((line) =>
      JSON.stringify(line),
    );
    return new LoadedTape(new Tape(bufferSource(Buffer.from(lines.join("\n"))), "no tape"));
  }
}
