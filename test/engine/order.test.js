import { describe, expect, test } from "vitest";
import { at, follow, LIVE_MODEL, REPLAY, RESUME, record, replay, startsOf } from "./harness.js";

/** The results of promises, in the order in which they settle. */
async function arrivals(promises) {
  const order = [];
  await Promise.all(promises.map((promise) => promise.then((result) => order.push(result))));
  return order.join(" ");
}

async function recordThenReplay(program, edited = program, options = {}) {
  const replayed = await replay(await record(program), edited, options);
  expect(replayed.mismatch).toBeUndefined();
  return replayed;
}

describe("parallel results", () => {
  const three = (io) => [io.tool("a", { ms: 30 }), io.request("b", { ms: 10 }), io.tool("c", { ms: 20 })];
  const program = (io) => arrivals(three(io));

  test("arrive in recorded order", async () => {
    expect((await recordThenReplay(program)).value).toBe("b:old c:old a:old");
  });

  test("keep their order where the calls are made in another", async () => {
    const reversed = (io) => arrivals([io.tool("c"), io.request("b"), io.tool("a")]);
    expect((await recordThenReplay(program, reversed)).value).toBe("b:old c:old a:old");
  });

  test("keep their order however many microtasks lie between a result and its use", async () => {
    const slowly = async (promise) => {
      const result = await promise;
      for (let hop = 0; hop < 50; hop++) await null;
      return result;
    };
    const edited = (io) =>
      arrivals(three(io).map((promise, index) => (index === 1 ? slowly(promise) : promise)));
    expect((await recordThenReplay(program, edited)).value).toBe("b:old c:old a:old");
  });

  test("of equal calls go to them in the order in which they were made", async () => {
    const twice = (io) =>
      Promise.all([30, 10].map((ms) => io.tool("a", { body: () => io.delay(ms).then(() => ms) })));
    expect((await recordThenReplay(twice)).value).toEqual([30, 10]);
  });

  test("wait for a call that the recording made before them", async () => {
    const late = (ms) => (io) => arrivals([io.tool("a", { ms: 50 }), io.delay(ms).then(() => io.tool("b"))]);
    expect((await recordThenReplay(late(1), late(900))).value).toBe("b:old a:old");
  });

  test("wait for a read that the recording made before them", async () => {
    const late = (ms) => (io) =>
      arrivals([io.tool("a", { ms: 50 }), io.delay(ms).then(() => io.read("now"))]);
    expect((await recordThenReplay(late(1), late(200))).value).toBe("1:old a:old");
  });

  test("keep their order where a tool that runs again is now faster", async () => {
    const race = (ms) => (io) =>
      arrivals([io.tool("a", { ms, replay: "run" }), io.delay(20).then(() => io.tool("b"))]);
    expect((await recordThenReplay(race(90), race(1))).value).toBe("b:old a:new");
  });

  test("are still served to a fork where their step began before the cut", async () => {
    expect((await follow(await record(program), at(2), program)).live).toEqual(["b", "c"]);
  });

  test("are numbered in a fork as on its parent's tape", async () => {
    const reversed = (io) => arrivals([io.tool("c"), io.request("b"), io.tool("a")]);
    const fork = await follow(await record(program), at(3), reversed);
    expect(startsOf(fork).map(({ name }) => name)).toEqual(["a", undefined, "c"]);
  });
});

describe("a synchronous tool", () => {
  test("is served without a promise while an earlier call still waits", async () => {
    const program = async (io) => {
      const earlier = io.tool("a");
      return [io.syncTool("b"), await earlier];
    };
    expect(await recordThenReplay(program)).toMatchObject({ value: ["b:old", "a:old"], live: [] });
  });

  test("throws where its arguments have changed", async () => {
    const replayed = await replay(await record(async (io) => io.syncTool("a", 1)), async (io) =>
      io.syncTool("a", 2),
    );
    expect(replayed.error.message).toContain("the arguments differ");
  });

  test("is live at a fork's cut", async () => {
    const program = async (io) => [io.syncTool("a"), io.syncTool("b")];
    expect((await follow(await record(program), at(2), program)).value).toEqual(["a:old", "b:new"]);
  });
});

describe("a read", () => {
  const reads = (sites) => async (io) => sites.map((site) => io.read(site)).join(" ");

  test.each([
    ["gets its site's values in order", ["x", "y", "x"], "1:old 2:old 3:old"],
    ["is not disturbed by one at another site", ["z", "y", "x", "x"], "1:new 2:old 1:old 3:old"],
    ["is live once its site's values are used up", ["y", "y"], "2:old 1:new"],
    ["may be left out", ["y"], "2:old"],
  ])("%s", async (_claim, sites, value) => {
    expect((await recordThenReplay(reads(["x", "y", "x"]), reads(sites))).value).toBe(value);
  });

  test("without a site is never served", async () => {
    expect((await recordThenReplay(reads([() => undefined]))).value).toBe("1:new");
  });

  const around = async (io) => [io.read("x"), await io.tool("a"), io.read("x")].join(" ");

  test.each([
    ["after a fork's cut is live", at(1), "1:old a:new 1:new"],
    ["under a live model is served", LIVE_MODEL, "1:old a:old 2:old"],
  ])("%s", async (_claim, mode, value) => {
    expect((await follow(await record(around), mode, around)).value).toBe(value);
  });

  test("inside a skipped tool takes no value from the code outside it", async () => {
    const program = async (io) => [await io.tool("a", { body: around }), io.read("x")][1];
    expect((await recordThenReplay(program)).value).toBe("3:old");
  });

  test("inside a tool is served once that is entered", async () => {
    const program = (io) => io.tool("outer", { body: around });
    expect((await follow(await record(program), at(2), program)).value).toBe("1:old a:new 1:new");
  });

  test("inside a tool without inner steps is not stored", async () => {
    const { events } = await record((io) => io.tool("a", { body: reads(["x"]) }));
    expect(events.map(({ type }) => type)).toEqual(["step.start", "step.end", "run.end"]);
  });

  test("that an edit has removed delays the next result only once", async () => {
    const loop = (isReading) => async (io) => {
      for (const name of "abc")
        await Promise.all([io.tool(name), io.delay(1).then(() => isReading && io.read("x"))]);
    };
    const keptAlive = async (io) => {
      const cancel = io.clock.after(60_000, () => {});
      await loop(false)(io).finally(cancel);
    };
    const { elapsed } = await recordThenReplay(loop(true), keptAlive);
    expect(elapsed).toBeGreaterThan(250);
    expect(elapsed).toBeLessThan(500);
  });
});

describe("a timer", () => {
  const race = (toolMs, timerMs) => (io) =>
    arrivals([io.tool("a", { ms: toolMs }), io.sleep(timerMs).then(() => "timer")]);

  test("fires at its turn, without the wait", async () => {
    expect(await recordThenReplay(race(9000, 8000))).toMatchObject({ value: "timer a:old", elapsed: 0 });
  });

  test("is held until its turn where its real time comes first", async () => {
    const program = (ms) => (io) =>
      arrivals([io.sleep(50).then(() => "timer"), io.delay(ms).then(() => io.tool("a"))]);
    expect((await recordThenReplay(program(1), program(900))).value).toBe("a:old timer");
  });

  test("that never fired in the recording is held while results are coming", async () => {
    const program = (ms) => async (io) => {
      let hasFired = false;
      const timeout = io.timer("timeout", 30, () => (hasFired = true));
      await io.delay(ms).then(() => io.tool("a"));
      timeout.clear();
      return hasFired;
    };
    expect((await recordThenReplay(program(1), program(80))).value).toBe(false);
  });

  test("that an edit has added is released where it took a later timer's turn", async () => {
    const program = (io) => io.tool("a").then((result) => io.sleep(20).then(() => result));
    expect((await recordThenReplay(program, (io) => io.sleep(20).then(() => program(io)))).value).toBe(
      "a:old",
    );
  });

  test("that refreshes itself fires as often", async () => {
    const program = (io) =>
      new Promise((resolve) => {
        let beats = 0;
        const timer = io.timer("beat", 1000, () => (++beats < 3 ? timer.refresh() : resolve(beats)));
      });
    expect(await recordThenReplay(program)).toMatchObject({ value: 3, elapsed: 0 });
  });

  test("that repeats fires as often before a result", async () => {
    const program = async (io) => {
      let ticks = 0;
      const timer = io.timer("tick", 100, () => ticks++, { repeats: true });
      await io.tool("a", { ms: 350 }).finally(timer.clear);
      return ticks;
    };
    expect(await recordThenReplay(program)).toMatchObject({ value: 3, elapsed: 0 });
  });

  test("that was cleared does not fire at its recorded turn", async () => {
    const program = (isCleared) => async (io) => {
      let hasFired = false;
      const timer = io.timer("timeout", 5, () => (hasFired = true));
      if (isCleared) timer.clear();
      return io.tool("a").then(() => hasFired);
    };
    expect((await recordThenReplay(program(false), program(true))).value).toBe(false);
  });

  test("after a fork's cut takes its real time", async () => {
    const program = (io) => io.sleep(5000).then(() => io.tool("a").then(() => io.sleep(700)));
    expect((await follow(await record(program), at(1), program)).elapsed).toBe(710);
  });

  test("of a library takes its real time", async () => {
    expect((await recordThenReplay((io) => io.librarySleep(700).then(() => io.tool("a")))).elapsed).toBe(700);
  });

  test("is not held once the replay has stopped", async () => {
    const recorded = await record((io) => io.tool("a").then(() => io.sleep(50)));
    const replayed = await replay(recorded, (io) =>
      io.tool("x").catch(() => io.sleep(50).then(() => "fired")),
    );
    expect(replayed.value).toBe("fired");
  });
});

describe("a child's exit", () => {
  const program = (first, second) => (io) => arrivals([io.child("one", first), io.child("two", second)]);

  test("is held until its turn", async () => {
    expect((await recordThenReplay(program(10, 20), program(20, 10))).value).toBe("one two");
  });

  test("is still heard where the one before it never comes", async () => {
    expect((await recordThenReplay(program(10, 20), (io) => io.child("two", 10))).value).toBe("two");
  });
});

describe("a signal", () => {
  const program = async (io) => {
    let next = "work";
    io.onSignal("SIGTERM", 5, () => (next = "shut down"));
    await io.tool("a");
    return io.tool(next);
  };

  test("is sent again at its turn", async () => {
    expect((await recordThenReplay(program)).value).toBe("shut down:old");
  });

  test("that stopped a run is not sent again by resume", async () => {
    expect((await follow(await record(program), RESUME, program)).live).toEqual(["work"]);
  });
});

describe("a library's wait after a request", () => {
  const twice = (status, ms, second) => async (io) => {
    await io.request("a", { status }).catch(() => {});
    await io.librarySleep(ms);
    await io.request(second);
  };

  test.each([
    ["is skipped before a retry", [500, 1000, "a"], {}, 0],
    ["is kept after a success", [200, 1000, "a"], {}, 1000],
    ["is kept before another request", [500, 1000, "b"], {}, 1000],
    ["is kept in real time", [500, 1000, "a"], { realtime: true }, 1020],
  ])("%s", async (_claim, shape, options, elapsed) => {
    expect((await recordThenReplay(twice(...shape), twice(...shape), options)).elapsed).toBe(elapsed);
  });

  test("is kept where it is far longer than the recorded one", async () => {
    expect((await recordThenReplay(twice(500, 1000, "a"), twice(500, 4000, "a"))).elapsed).toBe(4000);
  });
});

describe("in real time", () => {
  const program = (io) =>
    io.tool("a", { ms: 400 }).then(() => io.sleep(600).then(() => io.request("b", { ms: 5 })));

  test("a replay takes as long as its recording", async () => {
    expect((await recordThenReplay(program, program, { realtime: true })).elapsed).toBe(1005);
  });

  test("a stopped replay does not wait for the next result's time", async () => {
    const edited = (io) => Promise.all([io.tool("a"), io.delay(5).then(() => io.tool("x"))]);
    expect((await replay(await record(program), edited, { realtime: true })).elapsed).toBe(5);
  });
});

describe("a call that the program aborted", () => {
  const program = (isAborting) => async (io) => {
    const request = io.request("a", { ms: 100 });
    await io.tool("b");
    if (isAborting) request.abort();
    return request.catch(({ message }) => message);
  };

  test.each([
    ["is aborted again on replay", REPLAY, true, { value: "aborted", mismatch: undefined }],
    ["must be aborted again on replay", REPLAY, false, { mismatch: { step: 1, reason: "missing" } }],
    ["is live in a fork from before the abort", at(2), false, { value: "a:new" }],
  ])("%s", async (_claim, mode, isAborting, expected) => {
    expect(await follow(await record(program(true)), mode, program(isAborting))).toMatchObject(expected);
  });
});
