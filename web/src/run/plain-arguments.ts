/** Removes the punctuation of a JSON object, which would take up most of a short line. The line may be cut off. */
export function plainArguments(json: string): string {
  if (!json.startsWith('{"')) return json;
  return json
    .replace(/^\{|"?\}$/g, "")
    .replace(/(?:^|"?(,))"([\w-]+)":"?/g, "$1 $2: ")
    .replace(/\\(["\\nrt])/g, (_, escaped: string) => (/[nrt]/.test(escaped) ? " " : escaped));
}
