import { messageOf, RetakeError } from "../../base/errors.ts";
import { newRunId } from "../../base/ids.ts";
import { loadProvenance } from "../../storage/provenance.ts";
import type { Store } from "../../storage/store.ts";
import { type ForkRequest, forkProgram, type Launched, replayProgram, type TapeOptions } from "../execute.ts";

const MAX_RUNNING = 8;
const KEPT_JOBS = 100;
const KEPT_OUTPUT = 20_000;

type LaunchOptions = TapeOptions & ForkRequest;

/** The options that a request may set. The command, folder and environment are deliberately not among them. */
export type ReplayJobOptions = Pick<LaunchOptions, "runTools">;
export interface ForkJobOptions
  extends Pick<LaunchOptions, "name" | "result" | "fail" | "model" | "system" | "runTools" | "live"> {
  at: number;
}

type JobControls = Pick<LaunchOptions, "store" | "run" | "capture" | "signal" | "say" | "onStart">;

export interface JobView {
  id: string;
  kind: "fork" | "replay";
  source: string;
  /** The fork's id, once its tape exists. */
  run: string | null;
  messages: string[];
  /** It was asked to stop before it ended. What it had yet to do is then no divergence. */
  isStopped: boolean;
  /** Either `result` or `error` is set when the job has ended. */
  result: Pick<Launched, "outcome" | "divergence" | "allowed" | "exitCode" | "stdout" | "stderr"> | null;
  error: { message: string; hint?: string | undefined } | null;
}

interface Job {
  view: JobView;
  startedRun?: string;
  stopper: AbortController;
  ended?: Promise<void>;
}

export class TooManyJobs extends RetakeError {
  constructor() {
    super("refused", `${MAX_RUNNING} programs are running already`, {
      hint: "Wait for one to end, or stop it.",
    });
  }
}

/** Forks and replays that run in the background. They execute only commands that were recorded in this folder. */
export class Jobs {
  readonly #folder: Store;
  readonly #jobs = new Map<string, Job>();

  constructor(folder: Store) {
    this.#folder = folder;
  }

  /** What a fork or replay of this run would execute, if it was recorded here. */
  commandOf(id: string): string[] | undefined {
    return loadProvenance(this.#folder, id)?.command;
  }

  /** Resolves once the program has started, and throws if the fork is refused before that. */
  fork(id: string, options: ForkJobOptions): Promise<JobView> {
    return this.#start("fork", id, (controls) => forkProgram({ ...options, ...controls }));
  }

  /** Resolves at once. A refusal becomes the job's `error`. */
  replay(id: string, options: ReplayJobOptions): Promise<JobView> {
    return this.#start("replay", id, (controls) => replayProgram({ ...options, ...controls }));
  }

  view(id: string): JobView | undefined {
    const job = this.#jobs.get(id);
    return job && this.#viewOf(job);
  }

  running(): JobView[] {
    return [...this.#jobs.values()].filter(({ view }) => !hasEnded(view)).map((job) => this.#viewOf(job));
  }

  /** Resolves once the program has ended. */
  async stop(id: string): Promise<JobView | undefined> {
    const job = this.#jobs.get(id);
    if (job && !hasEnded(job.view)) job.view.isStopped = true;
    job?.stopper.abort();
    await job?.ended;
    return job && this.#viewOf(job);
  }

  async stopAll(): Promise<void> {
    await Promise.all([...this.#jobs.keys()].map((id) => this.stop(id)));
  }

  async #start(kind: JobView["kind"], source: string, launch: (controls: JobControls) => Promise<Launched>) {
    // Launching would take any other text for a name or a path.
    if (!this.#folder.has(source)) throw new RetakeError("unknown_run", `There is no run "${source}"`);
    this.#makeRoom();
    const view: JobView = {
      id: newRunId(),
      kind,
      source,
      run: null,
      messages: [],
      isStopped: false,
      result: null,
      error: null,
    };
    const job: Job = { view, stopper: new AbortController() };
    this.#jobs.set(view.id, job);

    await new Promise<void>((started, refused) => {
      if (kind === "replay") started();
      job.ended = launch({
        store: this.#folder,
        run: source,
        capture: true,
        signal: job.stopper.signal,
        say: (message) => view.messages.push(message),
        onStart(run) {
          job.startedRun = run;
          started();
        },
      }).then(
        (launched) => {
          view.result = resultOf(
            view.isStopped ? { ...launched, outcome: "interrupted", divergence: null } : launched,
          );
          started();
        },
        (error: unknown) => {
          view.error = {
            message: messageOf(error),
            hint: error instanceof RetakeError ? error.hint : undefined,
          };
          refused(error);
        },
      );
    });
    return this.#viewOf(job);
  }

  #viewOf({ view, startedRun }: Job): JobView {
    // The program creates its own tape, some time after it starts.
    const hasTape = view.kind === "fork" && startedRun !== undefined && this.#folder.has(startedRun);
    return { ...view, run: hasTape ? startedRun : null };
  }

  #makeRoom(): void {
    const ended = [...this.#jobs.values()].filter(({ view }) => hasEnded(view));
    if (this.#jobs.size - ended.length >= MAX_RUNNING) throw new TooManyJobs();
    for (const { view } of ended.slice(0, -KEPT_JOBS)) this.#jobs.delete(view.id);
  }
}

function hasEnded({ result, error }: JobView): boolean {
  return result !== null || error !== null;
}

function resultOf({
  outcome,
  divergence,
  allowed,
  exitCode,
  stdout = "",
  stderr = "",
}: Launched): JobView["result"] {
  return {
    outcome,
    divergence,
    allowed,
    exitCode,
    stdout: stdout.slice(-KEPT_OUTPUT),
    stderr: stderr.slice(-KEPT_OUTPUT),
  };
}
