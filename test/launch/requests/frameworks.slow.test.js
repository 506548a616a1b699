import { expect, test } from "vitest";
import { until } from "../../support/web-app.js";
import { chatApp } from "./support.js";

const IDENTICAL = { code: 0, stderr: expect.stringContaining("identical") };

test.each(["http", "express", "fastify", "hono"])(
  "fifty concurrent requests to %s are fifty runs, each with its own work, and one replays offline",
  async (framework) => {
    const { record, retake, requests, saves, model, history } = await chatApp();
    const app = await record(framework);
    const words = Array.from({ length: 50 }, (_, index) => `word-${index}-end`);
    await Promise.all(
      words.map(async (word) => (await app.post("/chat", { id: word, text: `say ${word}` })).text()),
    );
    await until(() => saves() === 50);
    await app.say("last", "Where is my order?");
    await app.stop();

    const runs = requests();
    const wordsOf = ({ text }) => [...new Set(text.match(/word-\d+-end/g))];
    expect(runs.slice(0, 50).map(wordsOf).sort()).toEqual(words.map((word) => [word]).sort());
    expect(runs.slice(0, 50).filter(({ text }) => text.includes('"method":"PUT"'))).toHaveLength(50);
    model.close();
    history.close();
    expect(await retake(["replay", runs[49].id])).toMatchObject(IDENTICAL);
  },
);
