/**
 * Takes the terminal's echo of typed text out of its output. Where the echo falls depends on when a key was typed,
 * so with it a program's lines would differ from run to run.
 */
export class Echo {
  #expected = "";

  /** The echo of other keys, such as Backspace, varies and stays in. */
  expect(keys: Buffer): void {
    if (/^[\P{Cc}\r\n]+$/u.test(keys.toString()))
      this.#expected += keys.toString("latin1").replace(/[\r\n]/g, "\r\n");
  }

  without(bytes: Buffer): Buffer {
    if (this.#expected === "") return bytes;
    const [output, expected] = [bytes.toString("latin1"), this.#expected];
    const isPart = expected.startsWith(output);
    this.#expected = isPart ? expected.slice(output.length) : "";
    return Buffer.from(isPart ? "" : output.replace(expected, ""), "latin1");
  }
}
