// The loader through which webpack and Turbopack apply Retake's patches.
import { BUNDLED_PATCHES } from "./node/frameworks/index.ts";
import { rewriteModule } from "./node/patching/rewrite.ts";

export default function load(this: { resourcePath: string }, source: string): string {
  return rewriteModule(BUNDLED_PATCHES, this.resourcePath, source) ?? source;
}
