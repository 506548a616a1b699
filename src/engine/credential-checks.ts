import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { isRecord, type Json } from "../base/json.ts";
import { nameIn, type Part, RequestCredentials } from "../redaction/request-credentials.ts";
import type { Scrubber } from "../redaction/scrubber.ts";
import { bytesOf, isShaped } from "../redaction/shapes.ts";
import type { CredentialEvent, Untimed } from "../tape/events.ts";

/**
 * A replayed request has dummies for its credentials, and the program has no production key, so no check of them
 * could pass. A recording therefore notes what each hash, MAC, verification and decryption made of the request's own
 * credentials, and a replay gives that to the same operation on their dummies. A recording's results never change.
 */

/** Fewer bytes of a credential also occur by chance. */
const MIN_PART_BYTES = 8;
const PROBE_BYTES = 12;
/** A program that hashes in a loop must not grow the tape with it. */
const MAX_PARTS = 256;
const MAX_CLOCK_READS = 32;

interface Host {
  scrubber: Scrubber;
  /** Makes the request's credentials known, unless that has been done. */
  prepare(): void;
  write(event: Untimed<CredentialEvent>): void;
}

/** One operation of the program, from its call to its result. */
export interface Check<Result> {
  /** What the operation gave for the real credential, where this is a replay of it. */
  served: Result | undefined;
  /** Takes the result of an operation that was not served. */
  note(result: Result): void;
}

export class CredentialChecks {
  readonly credentials: RequestCredentials;
  readonly #host: Host;
  /** By site. Absent in a recording. */
  readonly #recorded: ReadonlyMap<string, Json> | undefined;
  readonly #counts = new Map<string, number>();

  constructor(host: Host, recorded: readonly CredentialEvent[] | undefined) {
    this.#host = host;
    this.#recorded = recorded && new Map(recorded.map(({ site, value }) => [site, value]));
    this.credentials = new RequestCredentials(host.scrubber, (name, claims) =>
      this.#write(`claims ${name}`, { ...claims }),
    );
  }

  /** Whether the recording checked a credential with a key. A dummy for that key then explains no difference. */
  get replaysKey(): boolean {
    return [...(this.#recorded?.keys() ?? [])].some((site) => /^(mac|verify|decrypt)/.test(site));
  }

  /** Call this before the run stores anything that may repeat a credential. */
  prepare(): void {
    this.#host.prepare();
  }

  /** Whether the request has any credential. */
  get areNeeded(): boolean {
    this.#host.prepare();
    return this.credentials.parts.length > 0;
  }

  /** Whether `text` has a credential of the request or its response, or a digest of one. */
  areIn(text: string): boolean {
    const { secrets } = this.#host.scrubber;
    const found = [
      ...secrets.find(text).map(({ replacement }) => replacement),
      secrets.placeholderOf(text) ?? "",
    ];
    return found.map(nameIn).some((name) => isShaped(name) || /^(claims|digest|basic)\b/.test(name));
  }

  /**
   * A digest of a credential is a secret too, and one that equals a signature of the request is that signature. So a
   * replay gets the dummy of either, which equals another dummy exactly where the real values were equal.
   */
  digest(kind: "hash" | "mac" | "derive", input: Buffer): Check<Buffer | string> | undefined {
    const { secrets } = this.#host.scrubber;
    const parts = this.#partsIn(input);
    // Without a credential, only the hash of a JSON Web Key or of a signed message can equal one.
    if (parts.length === 0 && kind !== "mac" && !input.includes('{"')) return undefined;
    const site = this.#siteOf(kind, input, parts);
    const recorded = this.#serve(site);
    const note = (output: Buffer | string) => {
      if (typeof output === "string" || this.#recorded) return;
      const { length } = output;
      const startsIt = ({ bytes }: Part) => bytes.length >= MIN_PART_BYTES && output.indexOf(bytes) === 0;
      const equal = this.credentials.parts.find(startsIt);
      if (equal) this.#write(site, { of: `<secret:${equal.name}>`, length });
      else if (this.credentials.keyIds.some((id) => id.equals(output)))
        this.#write(site, { of: output.toString("hex"), length });
      else if (parts.length > 0 && this.credentials.parts.length < MAX_PARTS) {
        const variable = ["base64", "base64url"] as const;
        const known = variable.map((form) => secrets.placeholderOf(output.toString(form))).find(isVariable);
        this.#write(site, { of: known ?? this.credentials.add("digest", output.toString("hex")), length });
      }
    };
    const isVariable = (placeholder = "") => secrets.isVariable(nameIn(placeholder));
    if (!isRecord(recorded) || typeof recorded.of !== "string") return { served: undefined, note };

    const value = secrets.restore(recorded.of);
    if (isVariable(recorded.of)) return { served: value, note };
    if (nameIn(recorded.of)) this.credentials.add("digest", value);
    // A signature may be only the start of a MAC.
    const served = Buffer.alloc(Math.min(Number(recorded.length) || 0, 4096));
    bytesOf(value).copy(served);
    return { served, note };
  }

  /** Only a success is noted, since a dummy fails by itself. */
  verify(data: Buffer, signature: Buffer): Check<boolean> | undefined {
    const parts = [...this.#partsIn(data), ...this.#partsIn(signature)];
    if (parts.length === 0) return undefined;
    const site = this.#siteOf("verify", data, parts);
    return {
      served: this.#serve(site) === true || undefined,
      note: (isValid) => isValid && !this.#recorded && this.#write(site, true),
    };
  }

  decrypt(data: Buffer): Check<Buffer> | undefined {
    const start = data.subarray(0, PROBE_BYTES);
    const isPiece =
      start.length >= MIN_PART_BYTES && this.credentials.parts.some(({ bytes }) => bytes.includes(start));
    if (!isPiece) return undefined;
    const site = this.#next("decrypt");
    const recorded = this.#serve(site);
    const text = typeof recorded === "string" ? this.#host.scrubber.secrets.restore(recorded) : undefined;
    // The credentials inside it may be checked next.
    if (text !== undefined) this.credentials.storedJson(text);
    return {
      served: text === undefined ? undefined : Buffer.from(text),
      // Other bytes are most likely a key.
      note: (plain) =>
        isUtf8(plain) && !this.#recorded && this.#write(site, this.credentials.storedJson(plain.toString())),
    };
  }

  /** The date, for a package that checks whether a credential has expired. A fork gets the recorded one too. */
  now(packageName: string, produce: () => number): number {
    const what = `clock ${packageName}`;
    if ((this.#counts.get(what) ?? 0) >= MAX_CLOCK_READS) return produce();
    const site = this.#next(what);
    const recorded = this.#recorded?.get(site);
    const time = typeof recorded === "number" ? recorded : produce();
    this.#write(site, time);
    return time;
  }

  /** A new session's token may have been stored as its hash, before the response showed what it was. */
  storedSetCookie(header: string): string {
    const { parts } = this.credentials;
    const known = parts.length;
    const stored = this.credentials.storedSetCookie(header);
    // None of these is a credential of the request, whose checks are named after its parts.
    for (const { value } of parts.splice(known)) this.#host.scrubber.secrets.learn("digest", sha256Of(value));
    return stored;
  }

  #partsIn(input: Buffer): Part[] {
    return this.credentials.parts.filter(
      ({ value, bytes }) =>
        input.includes(value) || (bytes.length >= MIN_PART_BYTES && input.includes(bytes)),
    );
  }

  /** Names an operation by what is the same in a replay: the credentials in its input, and its JSON punctuation. */
  #siteOf(kind: string, input: Buffer, parts: Part[]): string {
    if (!isUtf8(input)) return this.#next(`${kind} bytes`);
    const marks = input.toString("latin1").replace(/[^{}[\]"]+/g, "").length;
    return this.#next([kind, ...parts.map(({ name }) => name), marks].join(" "));
  }

  #next(what: string): string {
    const count = (this.#counts.get(what) ?? 0) + 1;
    this.#counts.set(what, count);
    return `${what} #${count}`;
  }

  /** A fork's tape gets what it was served, so that the fork replays. */
  #serve(site: string): Json | undefined {
    const value = this.#recorded?.get(site);
    if (value !== undefined) this.#write(site, value);
    return value;
  }

  #write(site: string, value: Json): void {
    this.#host.write({ type: "credential", site, value });
  }
}

function sha256Of(value: string): string {
  return createHash("sha256").update(value).digest("hex");
}
