// Makes STEPS tool calls. The one numbered BAD goes wrong the first time, and after that turns out well with
// probability CHANCE. The draws follow from SEED and from how often it has run, which draws.log counts.
import { createHash } from "node:crypto";
import { appendFileSync, statSync } from "node:fs";
import { tool } from "retake";

const { STEPS, BAD, CHANCE, SEED } = process.env;

function isLucky() {
  appendFileSync("draws.log", ".");
  const draw = statSync("draws.log").size;
  const roll = createHash("sha256").update(`${SEED}:${draw}`).digest().readUInt32BE() / 2 ** 32;
  return draw > 1 && roll < Number(CHANCE);
}

const work = tool("work", (step) => step !== Number(BAD) || isLucky());
const results = Array.from({ length: Number(STEPS) }, (_, index) => work(index + 1));
console.log(results.every(Boolean) ? "GOOD" : "BAD");
