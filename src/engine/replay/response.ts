import { canonicalJson, type Json, tryParseJson, withoutFields } from "../../base/json.ts";
import { differsOnlyInSecrets, learnFromRecording } from "../../redaction/comparison.ts";
import { comparablePlaceholders, holdsPlaceholder } from "../../redaction/placeholders.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import { withoutEmptyDeltas } from "../../redaction/stream-scrubber.ts";
import type { HeaderList } from "../../tape/events.ts";
import { requestIn, responseIn, type StoredRequest, type StoredResponse } from "../../tape/request-events.ts";
import { describeDifference } from "./difference.ts";
import type { LoadedTape } from "./loaded-tape.ts";
import { haveSameLongNumbers } from "./matcher.ts";
import type { Mismatch } from "./mismatch.ts";
import type { Progress } from "./progress.ts";
import type { Volatile } from "./volatile/volatile.ts";

/** Compares the response of a replayed request with the recorded one. */

/** The wake by which a tape says when the client left. */
export const CLIENT_LEFT = { type: "client", key: "client left" } as const;

/** Headers that follow from the body, or from the clock. */
const DERIVED_HEADER = /^(date|etag|last-modified|age|expires|content-(md5|digest))$/;
/** Headers that tell of the server's state or its mode, and not of its answer. A difference is listed. */
const VARYING_HEADER =
  /^(set-cookie|vary|cache-control|server|x-powered-by|retry-after|traceparent|tracestate|x-nextjs-.*)$|timing|-time$|rate-?limit|(request|trace|correlation)-?id/;

export function recordedRequest(tape: LoadedTape): StoredRequest | undefined {
  return tape.eventsOfType("run.input").map(requestIn).find(Boolean);
}

interface Context {
  progress: Progress;
  volatile: Volatile;
  scrubber: Scrubber;
  ignoreFields: readonly string[];
}

/** `exitCode` is given where the program ended its process. */
export function compareResponse(
  actual: StoredResponse | undefined,
  exitCode: number | undefined,
  context: Context,
): Mismatch | undefined {
  const { tape } = context.progress;
  const recorded = tape.eventsOfType("run.output").map(responseIn).find(Boolean);
  const exit = (code: number | undefined) => (code === undefined ? "went on" : `exited with ${code}`);
  if (!tape.wasKilled && (exitCode || undefined) !== (tape.end?.exitCode || undefined)) {
    const message = `Every step matched, but the server ${exit(exitCode)}, and the recorded one ${exit(tape.end?.exitCode)}`;
    return { step: null, reason: "exit_code", message, advice: { type: "see output" } };
  }
  if (!recorded) return undefined;
  if (!actual) return different("the server never finished its response");

  const [before, now] = comparableBodies(recorded, actual, context);
  const headers = comparableHeaders(recorded, actual, context.progress);
  const whole = ({ status, aborted }: StoredResponse, side: 0 | 1, body: Json) => ({
    status,
    headers: headers[side],
    body,
    aborted: aborted === true,
  });
  const [was, own] = [whole(recorded, 0, before), whole(actual, 1, now)];
  const pairing = actual.body?.base64 ? undefined : context.volatile.madeUp.inResponse(was, own);
  const is = pairing?.actual ?? own;
  pairing?.accept(null);
  const [left, right] = [canonicalJson(was), canonicalJson(is)];
  if (left === right || differsOnlyInSecrets(left, right, context.scrubber)) return undefined;
  learnFromRecording(left, right, context.scrubber);
  return { ...different("the response differs from the recording"), diff: describeDifference(was, is) };
}

function different(what: string): Mismatch {
  return {
    step: null,
    reason: "response",
    message: `Every step matched, but ${what}`,
    advice: { type: "run tool again" },
  };
}

function comparableBodies(
  recorded: StoredResponse,
  actual: StoredResponse,
  { progress, volatile, ignoreFields }: Context,
): [Json, Json] {
  const isRedacted = holdsPlaceholder(recorded.body?.text ?? "");
  const textOf = ({ body }: StoredResponse) => {
    const text = progress.folders.comparable(comparablePlaceholders(body?.text ?? body?.base64 ?? ""));
    return isRedacted && /^(data|0):/m.test(text) ? withoutEmptyDeltas(text) : text;
  };
  const [before, now] = volatile.comparableStdout(textOf(recorded), textOf(actual));
  // How much had been written when a connection broke depends on timing.
  if (recorded.aborted || recorded.body?.cut) {
    const length = recorded.aborted ? Math.min(before.length, now.length) : before.length;
    const message = "only the start of the response was recorded, so only that is compared";
    progress.allow({ reason: "not_compared", step: null, message });
    return [before.slice(0, length), now.slice(0, length)];
  }
  if (ignoreFields.length === 0 && !haveSameLongNumbers(before, now)) return [before, now];
  const meaning = (text: string) => withoutFields(tryParseJson(text) ?? text, ignoreFields);
  const [was, is] = [meaning(before), meaning(now)];
  const differsInFields =
    canonicalJson(tryParseJson(before) ?? null) !== canonicalJson(tryParseJson(now) ?? null);
  if (differsInFields && canonicalJson(was) === canonicalJson(is))
    progress.allow({ reason: "field", step: null, message: "an ignored field of the response differs" });
  return [was, is];
}

function comparableHeaders(
  recorded: StoredResponse,
  actual: StoredResponse,
  progress: Progress,
): [Json, Json] {
  const byName = (headers: HeaderList) => {
    const values = new Map<string, string>();
    for (const [name, value] of headers)
      values.set(name, [values.get(name) ?? [], comparablePlaceholders(value)].flat().join(", "));
    return values;
  };
  const [before, now] = [byName(recorded.headers), byName(actual.headers)];
  // `recorded()` sees a response before its host has added headers.
  const sawAll = recordedRequest(progress.tape)?.server !== undefined;
  for (const name of new Set([...before.keys(), ...now.keys()])) {
    const isVarying = VARYING_HEADER.test(name);
    if (isVarying && before.get(name) !== now.get(name))
      progress.allow({ reason: "volatile", step: null, message: `the response's ${name} header differs` });
    if (!isVarying && !DERIVED_HEADER.test(name) && (sawAll || before.has(name))) continue;
    before.delete(name);
    now.delete(name);
  }
  return [Object.fromEntries(before), Object.fromEntries(now)];
}
