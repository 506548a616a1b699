import { messageOf, RetakeError } from "../base/errors.ts";
import { newRunId } from "../base/ids.ts";
import type { JobView } from "./api-types.ts";
import type { Backend, LaunchControl, Launched } from "./backend.ts";
import { HttpError } from "./http-error.ts";
import { perBackend } from "./per-backend.ts";

const MAX_RUNNING = 8;
const KEPT_JOBS = 100;
const KEPT_OUTPUT = 20_000;

interface Job {
  view: JobView;
  startedRun?: string;
  stopper: AbortController;
  ended: Promise<void>;
}

export const jobsOf = perBackend((backend) => new Jobs(backend));

/** The forks and replays that this server has started. */
class Jobs {
  readonly #backend: Backend;
  readonly #jobs = new Map<string, Job>();

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  /** Resolves once a fork's program has started, and throws what is refused before that. A replay resolves at once. */
  async start(
    kind: JobView["kind"],
    source: string,
    launch: (control: LaunchControl) => Promise<Launched>,
  ): Promise<JobView> {
    this.#makeRoom();
    const view: JobView = {
      id: newRunId(),
      kind,
      source,
      run: null,
      messages: [],
      result: null,
      error: null,
    };
    const job: Job = { view, stopper: new AbortController(), ended: Promise.resolve() };
    this.#jobs.set(view.id, job);

    await new Promise<void>((started, refused) => {
      const control: LaunchControl = {
        signal: job.stopper.signal,
        say: (message) => view.messages.push(message),
        onStart(run) {
          job.startedRun = run;
          started();
        },
      };
      if (kind === "replay") started();
      job.ended = launch(control).then(
        ({ outcome, divergence, exitCode, stdout = "", stderr = "" }) => {
          view.result = {
            outcome,
            divergence,
            exitCode,
            stdout: stdout.slice(-KEPT_OUTPUT),
            stderr: stderr.slice(-KEPT_OUTPUT),
          };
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
    return this.view(view.id);
  }

  async view(id: string): Promise<JobView> {
    const { view, startedRun } = this.#find(id);
    // The program writes its own tape, some time after it starts.
    const hasTape = view.kind === "fork" && startedRun && (await this.#backend.state(startedRun));
    return { ...view, run: hasTape ? startedRun : null };
  }

  async stop(id: string): Promise<void> {
    const job = this.#find(id);
    job.stopper.abort();
    await job.ended;
  }

  async stopAll(): Promise<void> {
    await Promise.all([...this.#jobs.keys()].map((id) => this.stop(id)));
  }

  #find(id: string): Job {
    const job = this.#jobs.get(id);
    if (!job) throw new HttpError(404, "unknown_job", "This server did not start that fork or replay");
    return job;
  }

  #makeRoom(): void {
    const ended = [...this.#jobs.values()].filter(({ view }) => view.result || view.error);
    if (this.#jobs.size - ended.length >= MAX_RUNNING) {
      throw new HttpError(
        429,
        "busy",
        `${MAX_RUNNING} programs are running already`,
        "Wait for one to end, or stop it.",
      );
    }
    for (const { view } of ended.slice(0, -KEPT_JOBS)) this.#jobs.delete(view.id);
  }
}
