import { writeFileSync } from "node:fs";
import { RetakeError } from "../../base/errors.ts";
import { warnOnce } from "../../base/warn.ts";
import type { LoadedTape } from "../../engine/replay/loaded-tape.ts";
import { recordedRequest } from "../../engine/replay/response.ts";
import { tryReadHeader } from "../../storage/find-run.ts";
import { linkedRuns } from "../../storage/linked-runs.ts";
import type { Store } from "../../storage/store.ts";
import type { TapeHeader } from "../../tape/events.ts";
import { embeddedTapes, openTapeIn } from "../../tape/linked.ts";
import { OWNER_ONLY } from "../../tape/writer.ts";
import { refTo } from "../followed-tapes.ts";
import type { TapeRef } from "../spec.ts";

/**
 * Divides the tapes that a request's replay needs into its own, which are followed strictly, and those of its server's
 * start-up. `all` is the request's tape, then those that are linked to it or that its file carries.
 */
export function tapesOfRequest(
  store: Store,
  loaded: LoadedTape,
  all: TapeRef[],
  isInStore: boolean,
): { tapes: TapeRef[]; startup: TapeRef[] } {
  assertSendable(loaded);
  const { header, label } = loaded.tape;
  const named = header.startup ?? [];
  const own = new Set([header.id]);
  for (const { id, parent } of all) if (own.has(parent?.run ?? "")) own.add(id);

  const found = isInStore
    ? storedStartup(store, named).map((one) => refTo(store.tapePath(one.id), one))
    : embeddedTapes(loaded.tape).flatMap((one) => (own.has(one.header.id) ? [] : refTo(label, one.header)));
  const lacking = named.filter((id) => !found.some((tape) => tape.id === id));
  if (lacking.length > 0)
    warnOnce(
      `the record of this server's start-up (${lacking.join(", ")}) is missing, so its calls cannot be served.`,
    );
  return { tapes: all.filter(({ id }) => own.has(id)), startup: found };
}

/** Copies into the store those start-up tapes that only a file holds, since a fork of that file names them too. */
export function storeStartup(store: Store, startup: readonly TapeRef[]): void {
  for (const { id, path } of startup.filter((one) => !store.has(one.id))) {
    const tape = openTapeIn(path, id);
    const copy = store.scratchPath();
    writeFileSync(copy, tape.bytes.read(0, tape.bytes.size), { mode: OWNER_ONLY });
    store.install(copy, tape.header, { isSealed: true });
    tape.close();
  }
}

function storedStartup(store: Store, named: string[]): TapeHeader[] {
  const [command, ...others] = named;
  const linked =
    command === undefined || !store.has(command) ? [] : linkedRuns(store, command).map(({ id }) => id);
  const ids = new Set([...named.slice(0, 1), ...linked, ...others]);
  return [...ids].flatMap((id) => tryReadHeader(store, id) ?? []);
}

function assertSendable(tape: LoadedTape): void {
  const { id } = tape.tape.header;
  const request = recordedRequest(tape);
  if (!request) {
    throw new RetakeError(
      "not_replayable",
      `Run ${id} does not hold its request, which was still arriving when the recording stopped`,
      {
        hint: "`retake show` still prints its steps.",
      },
    );
  }
  if (request.body?.cut === "over limit") {
    throw new RetakeError("not_replayable", `Run ${id} holds only the first 32 MiB of its request's body`, {
      hint: "`retake show` still prints its steps. To replay it, record a smaller request.",
    });
  }
}
