import { RetakeError } from "../events/errors.ts";
import type { Exporter, Importer } from "./format.ts";

/** The first whose `detect` accepts an input reads it, so the particular come before the general. */
export const IMPORTERS: readonly Importer[] = [];

export const EXPORTERS: readonly Exporter[] = [];

export function findFormat<Format extends { name: string }>(
  formats: readonly Format[],
  name: string,
): Format {
  const format = formats.find((candidate) => candidate.name === name.toLowerCase());
  if (format) return format;
  throw new RetakeError("bad_usage", `There is no format "${name}" for this command`, {
    hint: `The formats are ${namesOf(formats)}.`,
  });
}

export function namesOf(formats: readonly { name: string }[]): string {
  return formats.map(({ name }) => name).join(", ");
}
