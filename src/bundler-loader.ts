// The loader through which webpack and Turbopack apply Retake's patches.
import { PATCHES } from "./node/frameworks/index.ts";
import { rewriteModule } from "./node/patching/rewrite.ts";

export default function load(this: { resourcePath: string }, source: string): string {
  return rewriteModule(PATCHES, this.resourcePath, source) ?? source;
}
