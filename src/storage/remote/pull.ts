import { appendFileSync, existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { RetakeError } from "../../base/errors.ts";
import { canonicalJson } from "../../base/json.ts";
import { fileSource } from "../../tape/bytes.ts";
import { OWNER_ONLY } from "../../tape/writer.ts";
import { readHeader } from "../find-run.ts";
import type { Store } from "../store.ts";
import {
  type Archive,
  EMPTY_PREFIX,
  extend,
  isSamePrefix,
  PIECE_BYTES,
  prefixOf,
  type RemoteTape,
} from "./protocol.ts";
import type { Transfer } from "./push.ts";
import { openTapeFile, readFully } from "./tape-file.ts";

/** Brings a run's tape into the store. It appears only once it is whole and checked, and is never trusted. */
export async function pullTape(
  store: Store,
  id: string,
  archive: Archive,
  { force = false } = {},
): Promise<Transfer> {
  const remote = await archive.state(id);
  if (!remote) throw new RetakeError("unknown_run", `Run ${id} has just been removed from the server`);

  store.create();
  const partial = join(store.cacheDir(id), "pulled.part");
  mkdirSync(dirname(partial), { recursive: true, mode: 0o700 });
  const isNeeded = !store.has(id) || prepareToReplace(store, remote, partial, force);
  const moved = isNeeded ? await download(archive, remote, partial) : 0;
  const sidecar = { ...store.sidecar(id), ...remote.sidecar };
  if (isNeeded) install(store, remote, partial);
  if (canonicalJson(sidecar) !== canonicalJson(store.sidecar(id))) store.updateSidecar(id, sidecar);
  return { id, name: readHeader(store.tapePath(id)).name, bytes: remote.size, moved };
}

/** False where the store has all that the server has. Where it has a start of it, the download goes on from there. */
function prepareToReplace(store: Store, remote: RemoteTape, partial: string, force: boolean): boolean {
  const { id } = remote;
  if (force) return true;
  const { tape, size, stage } = openTapeFile(store, id);
  try {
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

/** Goes on from what `partial` holds, and starts afresh if that turns out not to be a start of this tape. */
async function download(archive: Archive, remote: RemoteTape, partial: string): Promise<number> {
  let held = existsSync(partial) ? prefixOfFile(partial) : EMPTY_PREFIX;
  const resumedAt = held.size;
  while (held.size < remote.size) {
    const piece = (await archive.read(remote.id, held.size)).subarray(0, remote.size - held.size);
    if (piece.length === 0) break;
    appendFileSync(partial, piece, { mode: OWNER_ONLY });
    held = extend(held, piece);
  }
  if (isSamePrefix(prefixOfFile(partial), remote)) return held.size - resumedAt;

  writeFileSync(partial, "", { mode: OWNER_ONLY });
  if (resumedAt > 0) return download(archive, remote, partial);
  throw new RetakeError("unavailable", `The tape of run ${remote.id} changed on its way from the server`, {
    hint: "Pull it again.",
  });
}

function install(store: Store, { id, stage }: RemoteTape, partial: string): void {
  const header = { ...readHeader(partial), id };
  // What was recorded here under this id must not lend its command to a tape from elsewhere.
  rmSync(store.provenancePath(id), { force: true });
  if (stage === "sealed") {
    store.adopt(partial, header);
    return;
  }
  renameSync(partial, store.tapePath(id));
  rmSync(store.cacheDir(id), { recursive: true, force: true });
  store.noteAdded(header);
}

function prefixOfFile(path: string) {
  const source = fileSource(path);
  try {
    return prefixOf(source, source.size);
  } finally {
    source.close();
  }
}
