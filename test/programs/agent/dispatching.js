import { tool } from "retake";
import { dispatch } from "retake/hooks";

const results = await dispatch({
  tools: {
    roll: tool("roll", ({ sides }) => Math.random() * sides),
    faces: () => new Set([1, 2]).values(),
  },
  calls: [...[6, 20].map((sides) => ({ name: "roll", args: { sides } })), { name: "faces", args: {} }],
  hooks: [{ before: ({ args }) => (args.sides > 6 ? { action: "skip", output: 0 } : undefined) }],
});
console.log(JSON.stringify(results));
