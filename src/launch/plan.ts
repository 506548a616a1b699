import { RetakeError } from "../base/errors.ts";
import { newRunId } from "../base/ids.ts";
import { LoadedTape } from "../engine/replay/loaded-tape.ts";
import { restoredCommand, storedCommand } from "../redaction/command-line.ts";
import { dummyIn } from "../redaction/placeholders.ts";
import { Scrubber } from "../redaction/scrubber.ts";
import { Secrets } from "../redaction/secrets.ts";
import type { Patterns } from "../redaction/user-patterns.ts";
import { type Config, loadConfig, loadConfigForRecording, loadConfigForWriting } from "../storage/config.ts";
import { findRun } from "../storage/find-run.ts";
import { gitCommit } from "../storage/git.ts";
import { loadProvenance, type Provenance } from "../storage/provenance.ts";
import { keyedPatterns } from "../storage/pseudonym-key.ts";
import type { Store } from "../storage/store.ts";
import type { TapeHeader } from "../tape/events.ts";
import { Tape } from "../tape/tape.ts";
import { type Action, replaySpecFor, type TapeAction } from "./actions.ts";
import { ownScript } from "./files/own-code.ts";
import { tapesOf, topRunOf } from "./followed-tapes.ts";
import type { Invocation } from "./hints.ts";
import { launchedChild } from "./launched-run.ts";
import { checkedPolicyPath } from "./policy-file.ts";
import { credentialFiles, ownProfiles } from "./profiles/profiles.ts";
import { tapesOfRequest } from "./requests/plan-request.ts";
import type { FilesSpec, NewRun, RunSpec } from "./spec.ts";
import { sawNoRequest } from "./supervisor/no-request.ts";

/** What a user asks for, through the command line, the library or the preload. */
export interface RunRequest {
  store: Store;
  action: Action;
  /** With a tape and no command, the recorded one is used, if it was recorded into this store on this machine. */
  command?: string[] | undefined;
  cwd?: string | undefined;
  env?: NodeJS.ProcessEnv | undefined;
  name?: string | undefined;
  tags?: string[] | undefined;
  policy?: string | undefined;
  proxy?: boolean | undefined;
  /** Regular expressions by name, on top of the project's. */
  redact?: Patterns | undefined;
  ignoreFields?: string[] | undefined;
  runTools?: boolean | undefined;
  realtime?: boolean | undefined;
  ignoreStdout?: boolean | undefined;
  ignoreFiles?: string[] | undefined;
  files?: FilesSpec["startsFrom"];
}

/** A request that has been checked and combined with the project's settings. Close its tape when done. */
export interface Plan {
  /** It has neither `record` nor `replay` where faulty settings make recording unsafe. */
  spec: RunSpec;
  /** What to start, and where. A function's command is empty. */
  provenance: Provenance;
  /** The run that is followed. */
  source?: { tape: LoadedTape; isInStore: boolean };
}

type Entry = "program" | "function";

export function planRun(request: RunRequest, entry: Entry): Plan {
  const { action } = request;
  if (action.type === "record") return planRecording(request, entry);

  const { id, path } = findRun(request.store, action.run);
  // A run that was killed together with the command line still goes by its launcher.
  const child = action.type === "resume" && id !== undefined ? launchedChild(request.store, id) : undefined;
  const tape = Tape.open(child ? request.store.tapePath(child.id) : path);
  try {
    return planFromTape(request, action, entry, { tape: new LoadedTape(tape), isInStore: id !== undefined });
  } catch (error) {
    tape.close();
    throw error;
  }
}

/** For a process that no controller started. Its name and tags come from the environment. */
export function planOwnRecording(store: Store, command: string[], entry: Entry): Plan {
  const { RETAKE_NAME: name, RETAKE_TAGS: tags } = process.env;
  return planRecording(
    { store, command, name, tags: tags?.split(",").filter(Boolean), action: { type: "record" } },
    entry,
  );
}

function planRecording(request: RunRequest, entry: Entry): Plan {
  const { store, command = [], cwd = process.cwd(), env = process.env, proxy } = request;
  if (proxy && request.policy !== undefined) {
    throw new RetakeError("bad_usage", "A policy cannot hold back the tools of a program behind the proxy", {
      hint: "Leave out --policy, or --proxy if the program runs on Node.",
    });
  }
  const config = loadConfigForRecording(cwd);
  const policy = request.policy === undefined ? undefined : checkedPolicyPath(request.policy, cwd);
  const redact = keyedPatterns({ ...config?.redact, ...request.redact }, store, { env });
  const provenance = { command, cwd, policy, redact };
  const record = newRun(request, provenance, ignoredFields(config, request));
  const profiles = ownProfiles(config ?? {});
  const spec: RunSpec = {
    store: store.dir,
    entry: proxy ? "proxy" : entry,
    files: { root: cwd, credentials: credentialFiles(profiles, { cwd, env }) },
    profiles,
    requests: config?.requests,
    policy,
    redact,
  };
  return { spec: config ? { ...spec, record } : spec, provenance };
}

function planFromTape(
  request: RunRequest,
  action: TapeAction,
  entry: Entry,
  source: NonNullable<Plan["source"]>,
): Plan {
  const { store, runTools, realtime, ignoreStdout, env = process.env } = request;
  const { header } = source.tape.tape;
  const runsAs = entry === "program" && header.process?.entry === "proxy" ? "proxy" : entry;
  const invocation: Invocation = { entry: runsAs, run: action.run, command: request.command };
  const replay = replaySpecFor(action, source.tape, { runTools, invocation });
  const top = entry === "program" && source.isInStore ? runToStart(request, header) : header;
  const started = entry === "program" ? programOf(request, source, top) : { command: [], cwd: process.cwd() };
  const config = action.type === "replay" ? loadConfig(started.cwd) : loadConfigForWriting(started.cwd);
  const provenance: Provenance = {
    ...started,
    redact: keyedPatterns({ ...config.redact, ...started.redact, ...request.redact }, store, {
      env,
      isReading: action.type === "replay",
    }),
  };
  const profiles = ownProfiles(config);
  const ignoreFields = ignoredFields(header, config, request);
  const record = action.type === "replay" ? undefined : newRun(request, provenance, ignoreFields, header);
  const tapes = entry === "program" ? tapesOf(store, source.tape.tape, source.isInStore, top) : [];
  const isRequest = entry === "program" && header.process?.entry === "request";
  const followed = isRequest ? tapesOfRequest(store, source.tape, tapes, source.isInStore) : { tapes };
  const lastStepAt =
    Date.parse(header.createdAt) + (source.tape.steps.get(source.tape.steps.size)?.start.t ?? 0);
  const spec: RunSpec = {
    store: store.dir,
    entry: runsAs,
    record,
    replay: { ...replay, ...followed, lastStepAt, ignoreFields, runTools, realtime, ignoreStdout },
    hasRealFiles: action.type === "resume" || (action.type === "fork" && action.live === "all") || runTools,
    files: {
      root: started.cwd,
      script: ownScript(started.command, started.cwd),
      ignoreFiles: [...(config.ignoreFiles ?? []), ...(request.ignoreFiles ?? [])],
      credentials: credentialFiles(profiles, { cwd: started.cwd, env }),
      startsFrom: request.files,
    },
    profiles,
    requests: config.requests,
    policy: record && provenance.policy,
    redact: provenance.redact,
  };
  return { spec, provenance, source };
}

function newRun(
  request: RunRequest,
  provenance: Provenance,
  ignoreFields: string[],
  parent?: TapeHeader,
): NewRun {
  const { name = null, tags = parent?.tags ?? [], env = process.env } = request;
  if (name === "last") {
    throw new RetakeError(
      "bad_usage",
      'A run cannot be named "last", since that always means the newest run',
      {
        hint: "Choose another name.",
      },
    );
  }
  const scrubber = new Scrubber({ patterns: provenance.redact });
  const hasCommand = provenance.command.length > 0;
  if (hasCommand || name !== null || tags.length > 0) scrubber.secrets.scan(env);
  return {
    id: newRunId(),
    name: name && scrubber.redact(name),
    tags: tags.map((tag) => scrubber.forStoredText.redact(tag)),
    command: hasCommand ? storedCommand(provenance.command, scrubber) : null,
    gitCommit: gitCommit(provenance.cwd),
    ignoreFields: ignoreFields.length > 0 ? ignoreFields : undefined,
    timeZone: parent?.process?.timeZone ?? timeZoneOf(env),
  };
}

export function timeZoneOf(env: NodeJS.ProcessEnv): string {
  return env.TZ || new Intl.DateTimeFormat().resolvedOptions().timeZone;
}

function ignoredFields(...sources: (Pick<Config, "ignoreFields"> | undefined)[]): string[] {
  return [...new Set(sources.flatMap((source) => source?.ignoreFields ?? []))];
}

/** A linked child is reached through the command of its run, unless the user's command starts another script. */
function runToStart(
  { store, command = [], cwd = process.cwd() }: RunRequest,
  header: TapeHeader,
): TapeHeader {
  const top = topRunOf(store, header) ?? header;
  const script = ownScript(command, cwd);
  return script === undefined || script === top.process?.script ? top : header;
}

function programOf(
  request: RunRequest,
  { tape, isInStore }: NonNullable<Plan["source"]>,
  top: TapeHeader,
): Provenance {
  const { store, command, cwd = process.cwd(), runTools } = request;
  const { header } = tape.tape;
  const recorded = isInStore ? (loadProvenance(store, top.id) ?? serverProvenance(store, header)) : undefined;
  const program = command?.length ? { ...recorded, command, cwd } : recorded && runnable(recorded, request);
  if (!program) throw needsCommand(header);
  if (header.process?.entry === "program" && header.process.script === null && !runTools) {
    const message = `No Node process was recorded in run ${header.id}, so its command would simply run again`;
    throw new RetakeError("refused", message, {
      hint: "Record it again, or pass --run-tools to run it anyway.",
    });
  }
  const unseen = sawNoRequest(tape);
  if (unseen) {
    throw new RetakeError("refused", `Run ${header.id} cannot be replayed: ${unseen.problem}`, {
      hint: unseen.hint,
    });
  }
  return program;
}

/** A tape from elsewhere may name a start-up of this store, but it then runs only a command that was recorded here. */
function serverProvenance(store: Store, { startup: [server] = [] }: TapeHeader): Provenance | undefined {
  return server === undefined ? undefined : loadProvenance(store, server);
}

/** A saved command has placeholders for its credentials. Dummies do for a replay, but not for a live call. */
function runnable(saved: Provenance, { action, env = process.env }: RunRequest): Provenance {
  const secrets = new Secrets();
  secrets.scan(env);
  const command = restoredCommand(saved.command, secrets);
  if (action.type === "replay" || !command.some(dummyIn)) return { ...saved, command };
  throw new RetakeError(
    "refused",
    "The recorded command had text that was redacted, and a live run needs it",
    {
      hint: `Give the whole command again, by adding \`-- CMD…\`. It was: ${saved.command.join(" ")}`,
    },
  );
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
  if (header.process?.entry === "request" && header.process.script === null) {
    return new RetakeError(
      "refused",
      `Run ${header.id} was recorded by \`recorded()\`, so it names no command`,
      {
        hint: "Add the command that starts the app here, as in `-- npm run dev`.",
      },
    );
  }
  const message = `Run ${header.id} was not recorded into this store on this machine. For safety, Retake will not run its stored command`;
  const recorded = header.command ? ` It says that it ran: ${header.command.join(" ")}` : "";
  return new RetakeError("refused", message, {
    hint: `Name the command yourself, by adding \`-- CMD…\`.${recorded}`,
  });
}
