import type { Command } from "commander";

export function addUiCommand(_program: Command): void {}
