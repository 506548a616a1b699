#!/usr/bin/env node
import Module from "node:module";

// From Node 22 on, what is loaded after this is compiled once and kept. Programs that we start are not affected.
(Module as { enableCompileCache?(): void }).enableCompileCache?.();

const { main } = await import("./cli/main.ts");
process.exitCode = await main(process.argv.slice(2));
