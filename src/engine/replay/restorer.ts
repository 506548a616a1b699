import type { Secrets } from "../../redaction/secrets.ts";
import type { Bytes, Encoded, HeaderList } from "../../tape/events.ts";
import type { Tape } from "../../tape/tape.ts";
import { decodeValue, type ErrorClass } from "../../tape/values.ts";
import type { Decoders } from "../kinds/step-kind.ts";
import type { Folders } from "./folders.ts";

/** Turns stored text and values back into what the program had, with blobs, secrets and today's folder put in. */
export class Restorer implements Decoders {
  readonly tape: Tape;
  readonly #secrets: Secrets;
  readonly #folders: Folders | undefined;

  constructor(tape: Tape, secrets: Secrets, folders?: Folders) {
    this.#folders = folders;
    this.tape = tape;
    this.#secrets = secrets;
  }

  readonly text = (stored: string): string =>
    this.#secrets.restore(this.tape.expand(this.#folders?.translate(stored) ?? stored));

  readonly bytes = ({ text, base64 = "" }: Bytes): Buffer =>
    text === undefined ? Buffer.from(base64, "base64") : Buffer.from(this.text(text));

  readonly value = (stored: Encoded, errors?: readonly ErrorClass[]): unknown =>
    decodeValue(stored, { mapText: this.text, errors });

  /** How many bytes these pieces gain from naming today's folder. */
  growthOf(pieces: readonly Bytes[]): number {
    if (!this.#folders?.differ) return 0;
    const stored = pieces.map(({ text = "" }) => text).join("");
    return Buffer.byteLength(this.#folders.translate(stored)) - Buffer.byteLength(stored);
  }

  headers(stored: HeaderList): HeaderList {
    return stored.map(([name, value]) => [name, this.text(value)]);
  }
}
