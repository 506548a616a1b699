import { RetakeError } from "../base/errors.ts";
import { canonicalJson } from "../base/json.ts";
import type { Tape } from "../tape/tape.ts";
import { EMPTY_PREFIX, isSamePrefix, PIECE_BYTES, prefixOf, readFully, wholeLinesSize } from "./prefix.ts";
import type { RunStore, TapeStage, TapeStat } from "./run-store.ts";

/** How many appends in a row may lose to another sender of the same tape. */
const MAX_CONFLICTS = 20;

export interface Transfer {
  id: string;
  name: string | null;
  /** The size of the plain tape. */
  bytes: number;
  /** Less than `bytes` where the destination already had a part. */
  moved: number;
}

interface PushOptions {
  /** Replace a different tape with this id. */
  force?: boolean | undefined;
  /** The `stat` that the last push of this run returned. It saves a request and a checksum of the whole tape. */
  last?: TapeStat | undefined;
  onPiece?(): void;
}

interface Source {
  id: string;
  tape: Tape;
  stage: TapeStage;
  /** Up to the last line feed. A writer may truncate an incomplete line, so that is never sent. */
  size: number;
}

/**
 * Appends to `to` the part of a run that it lacks, so that readers there see the run grow. Pushing a live tape is also
 * its heartbeat.
 */
export async function pushRun(
  from: RunStore,
  to: RunStore,
  id: string,
  options: PushOptions = {},
): Promise<{ transfer: Transfer; stat: TapeStat }> {
  // The stage is read first, so that a tape which is sealed meanwhile is not marked as sealed without its end.
  const state = await from.state(id);
  const tape = state && (await from.open(id));
  if (!tape) throw new RetakeError("unknown_run", `Run ${id} was removed before it could be pushed`);
  try {
    const source = { id, tape, stage: state.stage, size: wholeLinesSize(tape.bytes) };
    const { stat, moved } = await appendMissing(source, to, options);
    const sidecar = { ...stat.sidecar, ...state.sidecar };
    if (canonicalJson(sidecar) !== canonicalJson(stat.sidecar)) await to.updateSidecar(id, sidecar);
    return {
      transfer: { id, name: tape.header.name, bytes: source.size, moved },
      stat: { ...stat, sidecar },
    };
  } finally {
    tape.close();
  }
}

async function appendMissing(source: Source, to: RunStore, { force, last, onPiece }: PushOptions) {
  const { id, tape, stage, size } = source;
  let stat = last ?? (await resumePoint(source, to, force));
  let moved = 0;
  let mustReportStage = stage === "live" || stat?.stage !== stage;
  for (let conflicts = 0; !stat || needsAppend(stat, size, mustReportStage); ) {
    const after = stat ?? EMPTY_PREFIX;
    const piece = readFully(tape.bytes, after.size, Math.min(PIECE_BYTES, size - after.size));
    const isLast = after.size + piece.length >= size;
    const accepted = await to.append(id, after, piece, isLast ? stage : "live");
    if (accepted) moved += piece.length;
    conflicts = accepted ? 0 : conflicts + 1;
    if (conflicts > MAX_CONFLICTS) throw differentTape(id);
    // An append is refused if the reply to an earlier one was lost, or another process sends the same tape.
    stat = accepted ?? (await resumePoint(source, to, force));
    mustReportStage = stat?.stage !== stage;
    onPiece?.();
  }
  return { stat, moved };
}

/** A destination that has every byte still needs an empty append to learn of a new stage or a heartbeat. */
function needsAppend(held: TapeStat, size: number, mustReportStage: boolean): boolean {
  return held.stage !== "sealed" && (held.size < size || (mustReportStage && held.size === size));
}

/** The destination's copy, if the source continues it. Otherwise removes that copy where allowed, or throws. */
async function resumePoint({ id, tape, size, stage }: Source, to: RunStore, force = false) {
  const held = await to.stat(id);
  if (!held) return undefined;
  // The source was pulled while the run was live, or another sender is further ahead.
  if (stage !== "sealed" && held.size > size && !force) return held;
  const canGrow = held.stage !== "sealed" || held.size === size;
  if (canGrow && isSamePrefix(prefixOf(tape.bytes, held.size), held)) return held;

  const isGrownImport = tape.header.origin !== undefined && size > held.size;
  if (!force && !isGrownImport) throw differentTape(id);
  await to.remove(id);
  return undefined;
}

function differentTape(id: string): RetakeError {
  return new RetakeError("bad_input", `The server holds a longer or different tape of run ${id}`, {
    hint: `\`retake pull ${id}\` takes the server's, and \`retake push --force ${id}\` replaces it.`,
  });
}
