export { withRetake } from "./node/bundlers/with-retake.ts";
