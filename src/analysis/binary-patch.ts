import { createHash } from "node:crypto";
import { deflateSync } from "node:zlib";

/** The parts of git's binary patch format, which holds any content in printable ASCII. */

export const NO_BLOB = "0".repeat(40);
const DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/** A line starts with a letter that counts its bytes: A for 1, up to z for 52. */
const LENGTHS = DIGITS.slice(10, 62);

export function blobId(content: Buffer): string {
  return createHash("sha1").update(`blob ${content.length}\0`).update(content).digest("hex");
}

/** A hunk that gives a file this whole content. */
export function binaryHunk(content: Buffer): string {
  const deflated = deflateSync(content);
  const lines: string[] = [];
  for (let at = 0; at < deflated.length; at += LENGTHS.length) {
    const bytes = deflated.subarray(at, at + LENGTHS.length);
    lines.push(LENGTHS.charAt(bytes.length - 1) + base85(bytes));
  }
  return `GIT binary patch\nliteral ${content.length}\n${lines.join("\n")}\n\n`;
}

function base85(bytes: Buffer): string {
  const padded = Buffer.concat([bytes], Math.ceil(bytes.length / 4) * 4);
  let text = "";
  for (let at = 0; at < padded.length; at += 4) {
    const word = padded.readUInt32BE(at);
    for (let power = 4; power >= 0; power--) text += DIGITS.charAt(Math.floor(word / 85 ** power) % 85);
  }
  return text;
}
