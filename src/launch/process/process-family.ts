import { createRequire } from "node:module";
import { childOf } from "../../engine/replay/loaded-tape.ts";
import type { Scope } from "../../engine/run.ts";
import type {
  BlockingProgram,
  ChildLink,
  ChildStreams,
  Family,
  ProgramToRelay,
  ProgramToServe,
  Relay,
  ServedProgram,
} from "../../node/process/family.ts";
import { unobserved } from "../../node/scope.ts";
import type { StartedRun } from "../lifecycle.ts";
import { LINK_VARIABLE, type Link, type RunSpec, SPEC_VARIABLE, withPreload } from "../spec.ts";
import { serveBlocking } from "../supervisor/serve-blocking.ts";
import type * as Serve from "../supervisor/serve-program.ts";
import { hasNodeTape, SUPERVISOR, SUPERVISOR_SCRIPT, supervised } from "../supervisor/supervisor.ts";
import type { WorkDir } from "../work-dir.ts";
import type { TapeAssignment } from "./tape-assignment.ts";

interface Thread {
  spec: RunSpec;
  specText: string;
  link: Link | undefined;
  preload: string;
  started: StartedRun;
  workDir: WorkDir | undefined;
  assignment: TapeAssignment | undefined;
  /** Given where the run is a request's. It is called before each child starts. */
  onRequestChild?: (() => void) | undefined;
  /** Whether it is a launcher in a fork whose child has passed the cut. */
  mayLeaveTape(): boolean;
  printed(bytes: Uint8Array): void;
  end(): void;
}

/** Makes the children of a process or worker part of its run: it links those that are Node, and serves the others. */
export class ProcessFamily implements Family {
  readonly isInTool: boolean;
  readonly ancestors: readonly number[];
  readonly isContained: boolean;
  readonly printed: Family["printed"];
  readonly #thread: Thread;
  /** The programs that this thread is serving. */
  readonly #running = new Set<ProgramToServe>();
  #hasServed = false;

  constructor(thread: Thread) {
    const { spec, link } = thread;
    this.isInTool = link?.isInTool ?? false;
    this.ancestors = link?.ancestors ?? [];
    this.isContained = spec.isSandboxed === true && spec.network !== "shared";
    this.printed = thread.printed;
    this.#thread = thread;
  }

  link(scope: Scope, key: string, { hasIpc, hasStdout }: ChildStreams): ChildLink {
    const { spec, preload, specText, link: own, assignment, started } = this.#thread;
    const { run, active, replayer } = started;
    const { onRequestChild } = this.#thread;
    run.noteActivity();
    onRequestChild?.();
    const isInTool = scope.tool !== undefined || own?.isInTool === true;
    const recordedIn = replayer?.progress.recordedOf(scope.tool)?.start.n;
    const tapes = assignment?.children.filter(
      ({ parent }) => parent?.key === key && parent.step === recordedIn,
    );
    // A launcher may start its child more often than it did, now that the child has gone another way.
    if (!tapes?.length && this.#thread.mayLeaveTape()) replayer?.cutHere();
    const isLaunch = tapes?.some(({ id }) => assignment?.leadsToRoot(id)) === true;
    const takesOver = hasStdout && !isInTool;
    const link: Link = {
      parent: {
        run: active.runId,
        key,
        step: scope.tool?.n,
        hasStdout: takesOver || undefined,
        unlisted: (takesOver && assignment?.isLauncher) || undefined,
      },
      tapes: run.strategy.isLive && !isLaunch ? undefined : (tapes ?? []).map(({ id }) => id),
      isAfterCut: replayer?.progress.isLive && !isLaunch,
      ancestors: [...(own?.ancestors ?? []), process.pid],
      isInTool,
      isInRequest: onRequestChild !== undefined || own?.isInRequest,
      needsTape: hasIpc && !isInTool,
    };
    // The child may itself be the step at which a fork goes live.
    const isLiveAtCut = spec.replay?.mode.type === "fork" || !tapes?.length;
    const linkNow = () => (isLiveAtCut && run.strategy.isLive ? { ...link, tapes: undefined } : link);
    // A tool that gives its child a clean environment, as MCP does, gets just that.
    const isClean = (env: NodeJS.ProcessEnv) =>
      scope.tool && env[SPEC_VARIABLE] === undefined && env !== process.env;
    const agent = replayer?.progress.tape.agentCommands.find((step) => childOf(step) === key);
    const isFollowed = agent && !scope.tool && replayer?.progress.isBeforeCut(agent);
    const compareOutput = (printed: Buffer | undefined) =>
      agent && replayer?.stdio.commandPrinted(agent, printed);
    const recordedAgent =
      isFollowed || (agent && replayer?.progress.mode.servesAfterCut) ? { compareOutput } : undefined;
    const followed = link.tapes?.length ? (tapes ?? []) : [];
    return {
      hasTape: followed.length > 0,
      recordedAgent,
      hadNoNode:
        followed.length > 0
          ? followed.every(({ script }) => script === SUPERVISOR_SCRIPT)
          : recordedAgent !== undefined,
      envFor: (env) => (isClean(env) ? env : withPreload(env, preload, specText, linkNow())),
      workerData: { specText, link },
    };
  }

  serve(program: ProgramToServe): ServedProgram {
    const served = this.#server.serveProgram(program, this.#serving(program));
    this.#hasServed = true;
    this.#running.add(program);
    const close = () => {
      this.#running.delete(program);
      served.close();
    };
    return { ...served, close };
  }

  /** A thread cannot relay its process's input, so a program that may be given that gets the supervisor. */
  serveBlocking(program: ProgramToServe, { takesOver }: { takesOver: boolean }): BlockingProgram | undefined {
    const scope = program.scope();
    const link: Link = { ...JSON.parse(program.env[LINK_VARIABLE] ?? ""), servesCommand: true };
    const env = { ...program.env, [LINK_VARIABLE]: JSON.stringify(link) };
    const { profiles } = this.#thread.spec;
    const takesInput = () => unobserved(() => this.#server.takesInput(program, scope.tool?.n, profiles));
    if (!takesOver || !scope.read("is supervised", takesInput))
      return serveBlocking({ ...program, env }, this.#serving(program), [...this.#running][0]?.command[0]);
    return { command: [process.execPath, SUPERVISOR, ...program.command], env, close: () => undefined };
  }

  beforeBlocking(): void {
    if (this.#hasServed && !this.#thread.spec.replay) this.#server.beforeBlocking();
  }

  relayInput(program: ProgramToRelay): Relay | undefined {
    const { workDir, started, spec } = this.#thread;
    return this.#server.relayInput(program, {
      workDir,
      replay: started.replayer?.stdio,
      profiles: spec.profiles,
    });
  }

  printedUnseen(): void {
    this.#thread.started.replayer?.stdio.printedUnseen();
  }

  end(): void {
    this.#thread.end();
  }

  endFor(command: string[], env: NodeJS.ProcessEnv): string[] {
    this.end();
    return unobserved(() => supervised(command, process.cwd(), env));
  }

  get #server(): typeof Serve {
    return unobserved(() => createRequire(this.#thread.preload)("./serve-program.cjs"));
  }

  #serving({ link }: ProgramToServe): Serve.Serving {
    const { spec, preload } = this.#thread;
    const { run } = this.#thread.started;
    const wasGivenProxy = () =>
      (spec.replay ? run.strategy.tapeFormat === 1 : true) && spec.entry === "proxy";
    const redirectsBaseUrls = !link && run.root.read("redirects base URLs", wasGivenProxy);
    // A Node process that has no tape would be stopped. That is only needed where nothing else contains it.
    const hadNoNode = link ? link.hadNoNode : spec.replay && !hasNodeTape(spec);
    const isContained = spec.isSandboxed === true || spec.replay?.runTools === true;
    const followsNode = !redirectsBaseUrls && !(hadNoNode && isContained);
    return {
      preload,
      workDir: this.#thread.workDir,
      redirectsBaseUrls,
      followsNode,
      hasOwnLoopback: spec.network === "closed" || spec.network === "relay",
      profiles: spec.profiles ?? [],
      files: spec.files,
      followsTape: spec.replay !== undefined,
    };
  }
}
