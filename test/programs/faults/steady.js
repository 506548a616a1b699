// Takes $STEPS tool steps of 4 KB that does not compress, and prints what they came to.
import { createHash } from "node:crypto";
import { tool } from "retake";

const noise = tool("noise", async (n) =>
  createHash("shake256", { outputLength: 2000 }).update(String(n)).digest("hex"),
);

const all = createHash("sha256");
for (let n = 1; n <= Number(process.env.STEPS); n++) all.update(await noise(n));
console.log(all.digest("hex"));
process.exitCode = Number(process.env.EXIT_CODE ?? 0);
