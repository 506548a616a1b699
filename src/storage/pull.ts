import { appendFileSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { writeFileAtomically } from "../base/atomic-write.ts";
import { RetakeError } from "../base/errors.ts";
import { canonicalJson, type JsonObject } from "../base/json.ts";
import { OWNER_ONLY } from "../tape/writer.ts";
import { readHeader } from "./find-run.ts";
import { stageOf } from "./folder-run-store.ts";
import {
  EMPTY_PREFIX,
  extend,
  isSamePrefix,
  PIECE_BYTES,
  prefixOf,
  prefixOfFile,
  readFully,
  wholeLinesSize,
} from "./prefix.ts";
import type { Transfer } from "./push.ts";
import type { RunStore, TapeStat } from "./run-store.ts";
import { mergeSidecars } from "./sidecars.ts";
import type { Store } from "./store.ts";

/**
 * Copies a run into a store's folder. Unlike a push, the tape appears only once it is whole and its checksum matches.
 * An interrupted pull resumes from its partial file.
 */
export async function pullRun(
  from: RunStore,
  store: Store,
  id: string,
  { force = false } = {},
): Promise<Transfer> {
  const remote = await from.stat(id);
  if (!remote)
    throw new RetakeError("unknown_run", `Run ${id} was removed from the server before it could be pulled`);

  store.create();
  const partial = join(store.cacheDir(id), "pulled.part");
  mkdirSync(dirname(partial), { recursive: true, mode: 0o700 });
  const isNeeded = !store.has(id) || prepareToReplace(store, remote, partial, force);
  const moved = isNeeded ? await download(from, remote, partial) : 0;
  if (isNeeded) install(store, remote, partial);
  const merged = (held: JsonObject) => mergeSidecars(held, remote.sidecar);
  const sidecar = store.sidecar(id);
  if (canonicalJson(merged(sidecar)) !== canonicalJson(sidecar)) store.updateSidecar(id, merged);
  return { id, name: readHeader(store.tapePath(id)).name, bytes: remote.size, moved };
}

/** Whether a download is needed. A prefix of the tape in the folder is copied to `partial` to resume from. */
function prepareToReplace(store: Store, remote: TapeStat, partial: string, force: boolean): boolean {
  const { id } = remote;
  if (force) return true;
  const stage = stageOf(store.tapePath(id));
  const tape = store.open(id);
  try {
    const size = wholeLinesSize(tape.bytes);
    const wasRecordedHere = existsSync(store.provenancePath(id));
    if (isSamePrefix(prefixOf(tape.bytes, remote.size), remote)) return false;
    const mayGrow = stage !== "sealed" || tape.header.origin !== undefined;
    if (!mayGrow || wasRecordedHere || size >= remote.size) {
      throw new RetakeError("bad_input", `This store holds a different tape of run ${id}`, {
        hint: `\`retake pull --force ${id}\` replaces it with the server's.`,
      });
    }
    if (stage !== "sealed" && !existsSync(partial)) {
      for (let at = 0; at < size; at += PIECE_BYTES) {
        appendFileSync(partial, readFully(tape.bytes, at, Math.min(PIECE_BYTES, size - at)), {
          mode: OWNER_ONLY,
        });
      }
    }
    return true;
  } finally {
    tape.close();
  }
}

/** Resumes from `partial`, and starts again if that was not a prefix of this tape. Returns the bytes fetched. */
async function download(from: RunStore, remote: TapeStat, partial: string): Promise<number> {
  let held = existsSync(partial) ? prefixOfFile(partial) : EMPTY_PREFIX;
  const resumedAt = held.size;
  while (held.size < remote.size) {
    const piece = (await from.read(remote.id, held.size)).subarray(0, remote.size - held.size);
    if (piece.length === 0) break;
    appendFileSync(partial, piece, { mode: OWNER_ONLY });
    held = extend(held, piece);
  }
  if (isSamePrefix(prefixOfFile(partial), remote)) return held.size - resumedAt;

  writeFileSync(partial, "", { mode: OWNER_ONLY });
  if (resumedAt > 0) return download(from, remote, partial);
  throw new RetakeError("unavailable", `The tape of run ${remote.id} changed during the download`, {
    hint: "Pull it again.",
  });
}

function install(store: Store, { id, stage }: TapeStat, partial: string): void {
  const isSealed = stage === "sealed";
  store.install(partial, { ...readHeader(partial), id }, { isSealed });
  if (!isSealed) writeFileAtomically(store.pulledMarkPath(id), "", { isPrivate: true });
}
