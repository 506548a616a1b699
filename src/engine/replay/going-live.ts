import { isRecord, type Json, tryParseJson } from "../../base/json.ts";
import { ownTurn } from "../../node/platform.ts";
import {
  type FramedResponse,
  frameError,
  frameReply,
  mayBeModelCall,
  type Protocol,
  patchRequest,
  protocolOf,
  type ScriptedReply,
} from "../../providers/index.ts";
import { InjectedReplies } from "../../providers/injected.ts";
import { dummyIn, isSecretVariable, type Secrets } from "../../redaction/secrets.ts";
import type { HeaderList, Patches } from "../../tape/events.ts";
import { decodeValue, encodeValue } from "../../tape/values.ts";
import type { Crossing, Delivery, HttpCrossing, SentRequest } from "../crossing.ts";
import { textOrBytes } from "../recorder.ts";
import type { Step } from "../step.ts";
import type { Divergence } from "./divergence.ts";

/** What a fork gives a step in place of running it. */
export type Answer = { result: Json } | { fail: string };

/** A status that no SDK retries, since a retry would go live and undo the experiment. */
const FINAL_ERROR_STATUS = 400;

/** Rewrites a fork's live requests: for `--model` and `--system`, and for replies that the provider never gave. */
export class RequestPatcher {
  readonly #patches: Patches | undefined;
  #injected: InjectedReplies | undefined;

  constructor(patches: Patches | undefined, secrets: Secrets) {
    this.#patches = patches && { ...patches, system: patches.system && secrets.restore(patches.system) };
  }

  noteInjected(crossing: Crossing, responseBody: Uint8Array): void {
    const call = asModelCall(crossing);
    if (!call) return;
    this.#injected ??= new InjectedReplies();
    this.#injected.add(call.protocol, call.text, responseBody);
  }

  /** `undefined` where the request goes out as the program made it. */
  patch(crossing: Crossing): SentRequest | undefined {
    const call = this.#patches || this.#injected ? asModelCall(crossing) : undefined;
    if (!call) return undefined;
    const { url, headers, body } = patchRequest(
      call.protocol,
      { url: call.url, headers: call.headers, body: call.text },
      this.#patches ?? {},
    );
    const sent = { url, headers, body: this.#injected?.inline(call.protocol, body) ?? body };
    const isSame = url === call.url && headers === call.headers && sent.body === call.text;
    return isSame ? undefined : sent;
  }
}

/** A placeholder or dummy stands for something that the outside world needs in the original. */
export function objectionToSending(crossing: Crossing, step: number): Divergence | undefined {
  const body =
    crossing.kind === "http" ? textOrBytes(crossing.body) : JSON.stringify(encodeValue(crossing.args));
  const envelope = crossing.kind === "http" ? [crossing.url, ...crossing.headers.flat()] : [];
  const texts = typeof body === "string" ? [body, ...envelope] : envelope;
  const common = { step, reason: "placeholder" } as const;
  const stopped = `Stopped before step ${step} went live`;

  for (const text of texts) {
    const secret = dummyIn(text);
    if (secret !== undefined && isSecretVariable(secret)) {
      const message = `${stopped}: it needs ${secret}, which was set for the recording and is not set now`;
      return { ...common, message, hint: `Set ${secret} and fork again.` };
    }
    const placeholder = secret === undefined ? /<redacted:[\w-]+>/.exec(text)?.[0] : `<secret:${secret}>`;
    if (placeholder !== undefined) {
      const message = `${stopped}: it would send ${placeholder}, and the tape does not hold what that stands for`;
      return {
        ...common,
        message,
        hint: "Fork at or before the step whose result was redacted, so that it runs again.",
      };
    }
  }
  return undefined;
}

/** Ends a step with an answer, in the form that its caller expects. */
export function answerStep(
  step: Step,
  answer: Answer,
  { sync, patcher }: { sync: boolean; patcher?: RequestPatcher },
): void {
  const { crossing } = step;
  const injected = true;
  step.begin();
  if (crossing.kind === "http") {
    const { status, headers, chunks } = frameAnswer(crossing, answer);
    if ("result" in answer) patcher?.noteInjected(crossing, Buffer.concat(chunks));
    void deliverInTurns(step, [
      { type: "response", status, statusText: "", headers: [...headers, ["x-should-retry", "false"]] },
      ...chunks.map((bytes): Delivery => ({ type: "chunk", bytes })),
      { type: "end", outcome: "ok", injected },
    ]);
    return;
  }
  const ending: Delivery =
    "fail" in answer
      ? { type: "end", outcome: "error", value: new Error(answer.fail), sync, injected }
      : { type: "end", outcome: "ok", value: decodeValue(answer.result), sync, injected };
  if (sync) step.deliver(ending);
  else void deliverInTurns(step, [ending]);
}

/** `undefined` unless `result` is a string or `{ text, toolCalls }`. */
export function asScriptedReply(result: Json): ScriptedReply | undefined {
  if (typeof result === "string") return { text: result };
  if (!isRecord(result)) return undefined;
  const { text = "", toolCalls = [], ...unknown } = result;
  if (typeof text !== "string" || !Array.isArray(toolCalls) || Object.keys(unknown).length > 0)
    return undefined;
  const isCall = (call: Json) => isRecord(call) && typeof call.name === "string";
  return toolCalls.every(isCall) ? ({ text, toolCalls } as ScriptedReply) : undefined;
}

async function deliverInTurns(step: Step, deliveries: Delivery[]): Promise<void> {
  for (const delivery of deliveries) {
    await ownTurn();
    step.deliver(delivery);
  }
}

function frameAnswer(crossing: HttpCrossing, answer: Answer): FramedResponse {
  const call = asModelCall(crossing);
  if ("fail" in answer) return frameError(call?.protocol ?? "openai-chat", FINAL_ERROR_STATUS, answer.fail);
  const reply = asScriptedReply(answer.result);
  if (call && reply) return frameReply(call.protocol, call, reply);
  const chunks = [Buffer.from(JSON.stringify(answer.result))];
  return { status: 200, headers: [["content-type", "application/json"]], chunks };
}

function asModelCall(
  crossing: Crossing,
): { protocol: Protocol; url: string; headers: HeaderList; text: string; body: unknown } | undefined {
  if (crossing.kind !== "http") return undefined;
  const { method, url, headers } = crossing;
  const text = mayBeModelCall(method, url) ? textOrBytes(crossing.body) : undefined;
  if (typeof text !== "string") return undefined;
  const body = tryParseJson(text);
  const protocol = protocolOf(method, url, body);
  return protocol ? { protocol, url, headers, text, body } : undefined;
}
