import { listIn } from "../../base/lists.ts";
import type { Profile } from "../../storage/profile.ts";
import type { Step } from "../run.ts";
import type { RecordedStep } from "./loaded-tape.ts";
import type { Query } from "./matcher.ts";
import type { Progress } from "./progress.ts";
import { ServedStep, type ServingContext } from "./served-step.ts";

/** A request that offers tools is the agent's real work, so its address alone never makes it optional. */
const OFFERS_TOOLS = /"tools":\s*\[\s*\{/;

/**
 * Requests that a profile says an agent may or may not make, since they race or depend on a cache. They are no part of
 * the tape's order: none is waited for, and one that is made is answered at once.
 */
export class OptionalRequests {
  readonly #progress: Progress;
  readonly #context: ServingContext;
  readonly #patterns: { name: string; url: RegExp; body: RegExp | undefined }[];
  /** The recorded ones that the program has yet to make, by name and address. Last first. */
  readonly #waiting = new Map<string, { name: string; step: RecordedStep }[]>();
  /** The last one that was served under each key. It answers any further request. */
  readonly #served = new Map<string, RecordedStep>();

  constructor(progress: Progress, profiles: readonly Profile[], context: ServingContext) {
    const { steps, tape } = progress.tape;
    this.#progress = progress;
    this.#context = context;
    this.#patterns = profiles
      .flatMap(({ optionalRequests = {} }) => Object.entries(optionalRequests))
      .map(([name, { url, body }]) => ({
        name,
        url: new RegExp(url),
        body: body ? new RegExp(body) : undefined,
      }));
    for (const step of steps.values()) {
      const { start } = step;
      const name = start.kind === "http" && this.#nameOf(start.url, () => tape.requestText(start.n) ?? "");
      if (!name) continue;
      progress.optional.add(step);
      listIn(this.#waiting, keyOf(name, start)).push({ name, step });
    }
    for (const waiting of this.#waiting.values()) waiting.reverse();
  }

  /** The name under which a call is optional, if it is. */
  nameOf({ start, content }: Query): string | undefined {
    return start.kind === "http" ? this.#nameOf(start.url, () => content) : undefined;
  }

  /** The next recorded request of that name and address. */
  peek(name: string, { start }: Query): RecordedStep | undefined {
    return this.#waiting.get(keyOf(name, start))?.at(-1)?.step;
  }

  /** Serves the next recorded request of that name and address, whatever its body. Without one, the step fails. */
  answer(step: Step, name: string, { start, content }: Query): void {
    const key = keyOf(name, start);
    const next = this.#waiting.get(key)?.pop()?.step;
    const recorded = next?.end?.outcome === "ok" ? next : this.#served.get(key);
    if (!next) this.#allow(name, undefined, "was made more often than in the recording");
    else if ((this.#context.tape.tape.requestText(next.start.n) ?? "") !== content)
      this.#allow(name, next, "differs");
    if (!recorded) return failAsOffline(step);

    this.#served.set(key, recorded);
    const served = new ServedStep(step, recorded, this.#context);
    for (const event of [recorded.response, ...recorded.chunks, recorded.end])
      if (event) this.#context.run.options.clock.nextTurn(() => served.serve(event));
  }

  /** The program has ended. */
  finish(): void {
    const progress = this.#progress;
    for (const { name, step } of [...this.#waiting.values()].flat().reverse())
      if (progress.isBeforeCut(step) && progress.isRunning(step.parent))
        this.#allow(name, step, "was not made");
  }

  #allow(name: string, step: RecordedStep | undefined, what: string): void {
    const message = `the optional request "${name}" ${what}`;
    this.#progress.allow({ reason: "optional_request", step: step?.start.n ?? null, message });
  }

  #nameOf(address: string, bodyText: () => string): string | undefined {
    const fits = (body: RegExp | undefined) =>
      body ? body.test(bodyText()) : !OFFERS_TOOLS.test(bodyText());
    return this.#patterns.find(({ url, body }) => url.test(address) && fits(body))?.name;
  }
}

/** An agent expects to be offline at times. An error from its server might instead make it drop its sign-in. */
function failAsOffline(step: Step): void {
  const value = Object.assign(new Error("The recording has no answer to this request"), {
    code: "ECONNRESET",
  });
  void step.deliverLater({ type: "end", outcome: "error", value });
}

/** A query may hold the agent's version or a made-up id. */
function keyOf(name: string, start: Query["start"]): string {
  return start.kind === "http" ? `${name} ${start.method} ${URL.parse(start.url)?.pathname}` : name;
}
