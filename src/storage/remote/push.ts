import { RetakeError } from "../../base/errors.ts";
import { canonicalJson } from "../../base/json.ts";
import type { Store } from "../store.ts";
import {
  type Archive,
  EMPTY_PREFIX,
  isSamePrefix,
  PIECE_BYTES,
  prefixOf,
  type RemoteTape,
} from "./protocol.ts";
import { openTapeFile, readFully, type TapeFile } from "./tape-file.ts";

/** How often in a row another sender may get in first. */
const MAX_RACES = 20;

export interface Transfer {
  id: string;
  name: string | null;
  /** Of the plain tape. */
  bytes: number;
  /** Less than `bytes` where the other side had some already. */
  moved: number;
}

interface PushOptions {
  /** Replace a different tape with this id. */
  force?: boolean | undefined;
  /** What the last push of this tape returned, which saves asking the server and reading the tape from its start. */
  last?: RemoteTape | undefined;
  onPiece?(): void;
}

/** Sends whatever of a tape the server lacks. For a live tape it is also a sign of life. */
export async function pushTape(
  store: Store,
  id: string,
  archive: Archive,
  { force, last, onPiece }: PushOptions = {},
): Promise<{ transfer: Transfer; remote: RemoteTape }> {
  const file = openTapeFile(store, id);
  try {
    const { header, bytes } = file.tape;
    let remote = last ?? (await agreedStart(file, id, archive, force));
    let moved = 0;
    let isDue = file.stage === "live" || remote?.stage !== file.stage;
    for (let races = 0; !remote || needsPiece(remote, file, isDue); ) {
      const after = remote ?? EMPTY_PREFIX;
      const piece = readFully(bytes, after.size, Math.min(PIECE_BYTES, file.size - after.size));
      const isLast = after.size + piece.length >= file.size;
      const accepted = await archive.append(id, after, piece, isLast ? file.stage : "live");
      if (accepted) moved += piece.length;
      races = accepted ? 0 : races + 1;
      if (races > MAX_RACES) throw differs(id);
      // Refused when an earlier answer was lost on its way, or another process sends the same tape.
      remote = accepted ?? (await agreedStart(file, id, archive, force));
      isDue = remote?.stage !== file.stage;
      onPiece?.();
    }

    const sidecar = { ...remote.sidecar, ...store.sidecar(id) };
    if (canonicalJson(sidecar) !== canonicalJson(remote.sidecar)) await archive.updateSidecar(id, sidecar);
    return { transfer: { id, name: header.name, bytes: file.size, moved }, remote: { ...remote, sidecar } };
  } finally {
    file.tape.close();
  }
}

/** With all its bytes there, an empty piece is still `isDue` to report a new stage or a sign of life. */
function needsPiece(remote: RemoteTape, { size }: TapeFile, isDue: boolean): boolean {
  return remote.stage !== "sealed" && (remote.size < size || (isDue && remote.size === size));
}

/** The server's copy, which ours goes on from. `undefined` where it has none, or had one that ours replaces. */
async function agreedStart({ tape, size, stage }: TapeFile, id: string, archive: Archive, force = false) {
  const remote = await archive.state(id);
  if (!remote) return undefined;
  // Our copy was pulled while the run was live, or another sender has read further than we have.
  if (stage !== "sealed" && remote.size > size && !force) return remote;
  const canGrow = remote.stage !== "sealed" || remote.size === size;
  if (canGrow && isSamePrefix(prefixOf(tape.bytes, remote.size), remote)) return remote;

  const isGrownImport = tape.header.origin !== undefined && size > remote.size;
  if (!force && !isGrownImport) throw differs(id);
  await archive.remove(id);
  return undefined;
}

function differs(id: string): RetakeError {
  return new RetakeError("bad_input", `The server holds a longer or different tape of run ${id}`, {
    hint: `\`retake pull ${id}\` takes the server's, and \`retake push --force ${id}\` replaces it.`,
  });
}
