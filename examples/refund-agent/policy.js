import { budget } from "retake/hooks";

const LIMIT_USD = 100;

export default [
  budget({ calls: 10, usd: 0.25 }),
  {
    name: "no-large-refunds",
    before({ name, args }) {
      if (name !== "refund" || args.usd <= LIMIT_USD) return { action: "continue" };
      return {
        action: "skip",
        output: { refunded: false, needs: "a manager" },
        reason: `$${args.usd} is over the $${LIMIT_USD} limit`,
      };
    },
  },
];
