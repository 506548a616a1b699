import { RetakeError } from "../base/errors.ts";
import { canonicalJson, type JsonObject } from "../base/json.ts";
import type { Tape } from "../tape/tape.ts";
import { EMPTY_PREFIX, isSamePrefix, PIECE_BYTES, prefixOf, readFully, wholeLinesSize } from "./prefix.ts";
import type { RunStore, TapeStage, TapeStat } from "./run-store.ts";
import { mergeSidecars } from "./sidecars.ts";

/** How many pieces in a row may lose to another sender of the same tape. */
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
  /**
   * The `stat` that the last push of this run returned, or `null` where the destination is expected to lack the run.
   * It saves a request and a checksum of the whole tape.
   */
  last?: TapeStat | null | undefined;
  onPiece?(): void;
}

interface Source {
  id: string;
  tape: Tape;
  stage: TapeStage;
  sidecar: JsonObject;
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
  { force, last, onPiece }: PushOptions = {},
): Promise<{ transfer: Transfer; stat: TapeStat }> {
  let moved = 0;
  function count(bytes: number): void {
    moved += bytes;
    onPiece?.();
  }

  // A piece is refused if the reply to an earlier one was lost, or another process sends the same run.
  for (let conflicts = 0, known = last; conflicts <= MAX_CONFLICTS; known = undefined) {
    const movedBefore = moved;
    // The destination is asked before the tape is opened, so that another sender of this file is never ahead.
    const held = known === undefined ? await to.stat(id) : (known ?? undefined);
    const source = await openSource(from, id);
    try {
      const stat =
        held && !known && mustReplace(source, held, force)
          ? await replace(source, to, held, count)
          : await append(source, to, held, count);
      if (stat) {
        const transfer = { id, name: source.tape.header.name, bytes: source.size, moved };
        return { transfer, stat: { ...stat, sidecar: await sendSidecar(source, to, stat) } };
      }
    } finally {
      source.tape.close();
    }
    conflicts = moved > movedBefore ? 0 : conflicts + 1;
  }
  throw differentTape(id);
}

async function openSource(from: RunStore, id: string): Promise<Source> {
  // The stage is read first, so that a tape which is sealed meanwhile is not marked as sealed without its end.
  const state = await from.state(id);
  const tape = state && (await from.open(id));
  if (!tape) throw new RetakeError("unknown_run", `Run ${id} was removed before it could be pushed`);
  try {
    return { id, tape, stage: state.stage, sidecar: state.sidecar, size: wholeLinesSize(tape.bytes) };
  } catch (error) {
    tape.close();
    throw error;
  }
}

/** Returns the merged sidecar. */
async function sendSidecar({ id, sidecar }: Source, to: RunStore, held: TapeStat): Promise<JsonObject> {
  const merged = mergeSidecars(held.sidecar, sidecar);
  // The destination merges them itself, since someone may have tagged the run meanwhile.
  if (canonicalJson(merged) !== canonicalJson(held.sidecar))
    await to.updateSidecar(id, sidecar, { merge: true });
  return merged;
}

/** `undefined` if a piece is refused. */
async function append(
  source: Source,
  to: RunStore,
  held: TapeStat | undefined,
  count: (bytes: number) => void,
) {
  const { id, stage, size } = source;
  let stat = held;
  let mustReportStage = stage === "live" || stat?.stage !== stage;
  while (!stat || needsAppend(stat, size, mustReportStage)) {
    const after = stat ?? EMPTY_PREFIX;
    const piece = pieceAt(source, after.size);
    stat = await to.append(id, after, piece, after.size + piece.length >= size ? stage : "live");
    count(stat ? piece.length : 0);
    if (!stat) return undefined;
    mustReportStage = stat.stage !== stage;
  }
  return stat;
}

/** `undefined` if the destination's tape is no longer `held`. */
async function replace(source: Source, to: RunStore, held: TapeStat, count: (bytes: number) => void) {
  const { id, tape, stage, size } = source;
  const whole = { ...prefixOf(tape.bytes, size), stage };
  for (let offset = 0; offset < size; ) {
    const piece = pieceAt(source, offset);
    const next = await to.replace(id, { ...whole, of: held.checksum }, offset, piece);
    if (next === undefined || next <= offset) return undefined;
    count(piece.length);
    offset = next;
  }
  return { ...held, ...whole };
}

function pieceAt({ tape, size }: Source, offset: number): Buffer {
  return readFully(tape.bytes, offset, Math.min(PIECE_BYTES, size - offset));
}

/** A destination that has every byte still needs an empty append to learn of a new stage or a heartbeat. */
function needsAppend(held: TapeStat, size: number, mustReportStage: boolean): boolean {
  return held.stage !== "sealed" && (held.size < size || (mustReportStage && held.size === size));
}

/** False where the source continues the destination's copy. Throws where it differs and may not replace it. */
function mustReplace({ id, tape, size, stage }: Source, held: TapeStat, force = false): boolean {
  // The source was pulled while the run was live, or another sender is further ahead.
  if (stage !== "sealed" && held.size > size && !force) return false;
  const canGrow = held.stage !== "sealed" || held.size === size;
  if (canGrow && isSamePrefix(prefixOf(tape.bytes, held.size), held)) return false;

  const isGrownImport = tape.header.origin !== undefined && size > held.size;
  if (!force && !isGrownImport) throw differentTape(id);
  return true;
}

function differentTape(id: string): RetakeError {
  return new RetakeError("bad_input", `The server holds a longer or different tape of run ${id}`, {
    hint: `\`retake pull ${id}\` takes the server's, and \`retake push --force ${id}\` replaces it.`,
  });
}
