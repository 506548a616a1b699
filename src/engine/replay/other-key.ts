import { asBuffer } from "../../base/bytes.ts";
import { DUMMY_START } from "../../redaction/placeholders.ts";
import type { Mismatch } from "./mismatch.ts";

/** How a replayed program came by a key that is not the recorded one. */
export type OtherKey = "fresh" | "dummy";

const ENCODED = /[\w+/=%-]{8,}/g;
const REASON = "The program uses a key, and keys are never recorded";

/** A mismatch that another key accounts for is a refusal, since no replay of this tape could do better. */
export function blamedOnKey(mismatch: Mismatch, key: OtherKey | undefined): Mismatch {
  if (key === undefined || mismatch.reason === "placeholder") return mismatch;
  const isItsEffect =
    mismatch.reason === "missing" ? key === "dummy" : differsOnlyInEncodedText(mismatch.diff ?? "");
  if (!isItsEffect) return mismatch;
  const where = mismatch.step === null ? "its output" : `step ${mismatch.step}`;
  const message = `${REASON}, so what it encrypts, signs or derives for ${where} cannot be the same again`;
  return { ...mismatch, reason: "placeholder", message, advice: { type: "use key in step" } };
}

/** A program may decode its key first. As hex a dummy gives no bytes, and as base64 it gives bytes that encode to it. */
export function isMadeFromDummy(key: string | ArrayBufferView): boolean {
  const bytes = typeof key === "string" ? Buffer.from(key) : asBuffer(key);
  return (
    bytes.length === 0 ||
    [bytes.toString(), bytes.toString("base64url")].some((text) => text.startsWith(DUMMY_START))
  );
}

function differsOnlyInEncodedText(diff: string): boolean {
  const side = (mark: string) =>
    diff
      .split("\n")
      .filter((line) => line.startsWith(mark))
      .map((line) =>
        line.slice(mark.length).replace(ENCODED, (word) => (/\d|\B[A-Z]/.test(word) ? "" : word)),
      )
      .join("\n");
  return diff !== "" && side("- ") === side("+ ");
}
