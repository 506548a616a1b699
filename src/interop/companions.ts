import type { JsonObject } from "../base/json.ts";
import { realPath } from "./find-files.ts";
import type { Companions } from "./format.ts";
import type { Input } from "./input/input.ts";
import { type OpenOptions, openInput } from "./input/open-input.ts";

/** Opens the other files that the runs of one input need, and closes them together. */
export class CompanionFiles implements Companions {
  /** The real paths of the files that went into those runs. */
  readonly included = new Set<string>();

  readonly #ownPath: string;
  readonly #options: OpenOptions;
  readonly #opened: Input[] = [];

  constructor(input: Input, options: OpenOptions = {}) {
    this.#ownPath = realPath(input.path ?? "");
    this.#options = options;
  }

  async open(path: string): Promise<Input | undefined> {
    const real = realPath(path);
    if (this.included.has(real) || real === this.#ownPath) return undefined;
    this.included.add(real);
    return this.consult(path);
  }

  async readObject(path: string): Promise<JsonObject> {
    this.included.add(realPath(path));
    const input = await openInput({ path }, this.#options);
    try {
      const [record] = input.records();
      if (!record) throw input.error("the file is empty");
      return record.object("a record");
    } finally {
      input.close();
    }
  }

  async consult(path: string): Promise<Input> {
    const input = await openInput({ path }, this.#options);
    this.#opened.push(input);
    return input;
  }

  close(): void {
    for (const input of this.#opened) input.close();
  }
}
