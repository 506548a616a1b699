import type { Command } from "commander";

export function addReadCommands(_program: Command): void {}
