import { isRecord, type Json } from "../../base/json.ts";
import { comparablePlaceholders } from "../../redaction/placeholders.ts";
import type { CallStart, Encoded } from "../../tape/events.ts";
import { BYTES_FIELD, decodeValue, encodeValue, tagOf } from "../../tape/values.ts";
import type { NamedCall } from "../boundary.ts";
import type { StepKind } from "./step-kind.ts";

/** A kind of step that is a name and arguments, and that returns, yields or throws. */
export function namedCall({ isSafeToRetry }: { isSafeToRetry: boolean }): StepKind<NamedCall, CallStart> {
  return {
    isSafeToRetry,
    isConnection: false,

    store: ({ kind, name, args, callId, via, wrappedAfter, inferred }, { scrubber }) => ({
      start: {
        kind: kind as CallStart["kind"],
        name: scrubber.redact(name),
        args: encodeValue(args, { mapText: scrubber.scrub }),
        callId,
        via,
        wrappedAfter,
        inferred,
      },
    }),
    restore: ({ kind, name, args, callId, via, inferred }, decoders) => ({
      call: { kind, name, callId, via, inferred, args: decoders.value(args) },
    }),

    describe: ({ kind, name, inferred }) => `${inferred ? "inferred " : ""}${kind} ${name}`,
    content: ({ start }) => JSON.stringify(start.args),
    meaning: ({ start }) => withoutStacks(JSON.parse(comparablePlaceholders(JSON.stringify(start.args)))),

    inject: (_call, answer) => [
      "fail" in answer
        ? { type: "end", outcome: "error", value: new Error(answer.fail) }
        : { type: "end", outcome: "ok", value: decodeValue(answer.result) },
    ],
    outgoingTexts({ args }) {
      const texts: string[] = [];
      encodeValue(args, {
        mapText(text, field) {
          texts.push(field === BYTES_FIELD ? Buffer.from(text, "base64").toString() : text);
          return text;
        },
      });
      return texts;
    },
  };
}

/** An error's stack has line numbers, which any edit changes. */
export function withoutStacks(value: Encoded): Json {
  if (Array.isArray(value)) return value.map(withoutStacks);
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).filter(([key]) => key !== "stack" || tagOf(value) !== "error");
  return Object.fromEntries(entries.map(([key, field]) => [key, withoutStacks(field)]));
}
