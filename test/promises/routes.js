/** An OpenAPI document as one line for each fact that a client may rely on, so that a break is a line that goes. */
export function* routeFacts({ paths, components, security }) {
  for (const [path, operations] of Object.entries(paths)) {
    for (const [method, operation] of Object.entries(operations)) {
      if (operation["x-internal"]) continue;
      yield `${method.toUpperCase()} ${path}`;
      yield* indented(operationFacts({ security, ...operation }));
    }
  }
  for (const [name, schema] of Object.entries(components.schemas)) yield* schemaFacts(name, schema);
  for (const [name, { description: _, ...scheme }] of Object.entries(components.securitySchemes)) {
    yield `access by ${name}: ${Object.values(scheme).join(" ")}`;
  }
}

function* operationFacts({ security = [], parameters = [], requestBody, responses }) {
  yield `access: ${security.map((way) => Object.keys(way).join(" and ") || "local").join(", ")}`;
  for (const { name, in: place, required, schema } of parameters) {
    yield* schemaFacts(`${place} ${name}${required ? "" : "?"}`, schema);
  }
  for (const [label, { content = {} } = {}] of [["body", requestBody], ...Object.entries(responses)]) {
    for (const [type, { schema = {} }] of Object.entries(content))
      yield* schemaFacts(`${label} ${type}`, schema);
  }
}

function* schemaFacts(label, schema) {
  const { $ref, type, properties = {}, required = [], items, anyOf = [], description: _, ...limits } = schema;
  const kind = $ref?.split("/").at(-1) ?? [type ?? []].flat().join(" | ");
  const stated = Object.entries(limits)
    .sort()
    .map(([name, value]) => `${name} ${JSON.stringify(value)}`);
  yield `${label}: ${[kind, ...stated].filter(Boolean).join(", ")}`.replace(/: $/, "");
  for (const [name, field] of Object.entries(properties)) {
    yield* indented(schemaFacts(name + (required.includes(name) ? "" : "?"), field));
  }
  if (items) yield* indented(schemaFacts("each", items));
  for (const option of anyOf) yield* indented(schemaFacts("either", option));
}

function* indented(lines) {
  for (const line of lines) yield `  ${line}`;
}
