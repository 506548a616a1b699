import { expect, test } from "vitest";
import { HeldEvents } from "../../src/redaction/held-events.ts";
import { Scrubber } from "../../src/redaction/scrubber.ts";

function open() {
  const scrubber = new Scrubber();
  scrubber.secrets.scan({ DB_PASSWORD: "correct horse battery" });
  const written = [];
  const events = new HeldEvents((event) => written.push(event.delta ?? event.type), scrubber);
  const receive = (type, delta) =>
    events.appendMessage(1, JSON.stringify({ type, delta }), (text) => JSON.parse(scrubber.scrub(text)));
  return { events, written, receive };
}

const TRANSCRIPT = "response.output_audio_transcript.delta";

test("a secret is found across deltas that alternate with audio, and every event keeps its place", () => {
  const { events, written, receive } = open();
  receive(TRANSCRIPT, "It is corr");
  receive("response.output_audio.delta", "AAAA");
  events.append({ type: "step.send", n: 1 });
  receive(TRANSCRIPT, "ect horse ");
  events.append({ type: "stdout" });
  receive(TRANSCRIPT, "battery, yes!");
  expect(written).toEqual(["It is <secret:DB_PASSWORD>", "AAAA", "step.send", "", "stdout", ", yes!"]);
});

test("text that only begins like a secret is stored as it came", () => {
  const { written, receive } = open();
  for (const delta of ["correct ", "horse ", "shoes"]) receive(TRANSCRIPT, delta);
  receive("response.done");
  expect(written).toEqual(["correct ", "horse ", "shoes", "response.done"]);
});

test("the start of a step never waits", () => {
  const { events, written, receive } = open();
  receive(TRANSCRIPT, "Looking");
  events.append({ type: "step.start", n: 2 });
  expect(written).toEqual(["Looking", "step.start"]);
});
