// Makes STEPS tool calls. The one numbered BAD goes wrong the first time, and after that turns out well with
// probability CHANCE. The draws follow from SEED and from how many runs have been started in the store.
import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { tool } from "retake";

const { STEPS, BAD, CHANCE, SEED } = process.env;

function isLucky() {
  const draw = readdirSync(`${process.env.RETAKE_DIR}/local`).length;
  const roll = createHash("sha256").update(`${SEED}:${draw}`).digest().readUInt32BE() / 2 ** 32;
  return draw > 1 && roll < Number(CHANCE);
}

const work = tool("work", (step) => step !== Number(BAD) || isLucky());
const results = Array.from({ length: Number(STEPS) }, (_, index) => work(index + 1));
console.log(results.every(Boolean) ? "GOOD" : "BAD");
