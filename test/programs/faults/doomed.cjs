// Takes steps of one kind until it is killed, and notes each result in $SEEN the moment that it has it.
// At step $MOMENT it kills itself, or with $KILLER=parent says that it is time and carries on.
const { openSync, writeSync } = require("node:fs");

const { KIND, KILLER, MOMENT, SEEN, SERVER } = process.env;
const MAX_STEPS = 300;

const resultOf = (n) => `result ${n} `.repeat(1 + ((n * 37) % 200));

const KINDS = {
  sync: () => require("retake").tool("work", resultOf),
  async: () => require("retake").tool("work", async (n) => resultOf(n)),
  fetch: () => async (n) => (await fetch(`${SERVER}/${n}`)).text(),
  http: () => (n) =>
    new Promise((resolve) => {
      require("node:http").get(`${SERVER}/${n}`, async (response) =>
        resolve((await response.toArray()).join("")),
      );
    }),
};

async function main() {
  const takeStep = KINDS[KIND]();
  const seen = openSync(SEEN, "a");
  for (let n = 1; n <= MAX_STEPS; n++) {
    const result = KIND === "sync" ? takeStep(n) : await takeStep(n);
    writeSync(seen, `${result}\n`);
    if (n !== Number(MOMENT)) continue;
    if (KILLER === "parent") writeSync(1, "now\n");
    else process.kill(process.pid, "SIGKILL");
  }
  setInterval(() => {}, 1000);
}

main();
