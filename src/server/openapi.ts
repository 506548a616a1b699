import { z } from "zod";
import packageJson from "../../package.json" with { type: "json" };
import type { Route } from "./route.ts";

const PATH_PARAMETER = /:(\w+)/g;
const SCHEMAS_AT = "#/components/schemas/";

/** Zod spells out the range of a safe integer and the grammar of a time, which the type and format already say. */
function omitImplied({ jsonSchema }: { jsonSchema: z.core.JSONSchema.BaseSchema }): void {
  if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
  if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
  if (jsonSchema.format) delete jsonSchema.pattern;
}

const failure = z
  .object({ error: z.object({ code: z.string(), message: z.string(), hint: z.string().optional() }) })
  .meta({ id: "Failure" });

export function openApiDocument(routes: readonly Route[]): object {
  const schemas: Record<string, unknown> = {};

  /** Schemas that have an id are moved to the document's components. */
  function describe(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
    const wrapped = z.toJSONSchema(z.object({ schema }), {
      io: "input",
      unrepresentable: "any",
      override: omitImplied,
    });
    const { $defs, properties } = JSON.parse(JSON.stringify(wrapped).replaceAll("#/$defs/", SCHEMAS_AT));
    Object.assign(schemas, $defs);
    return properties.schema;
  }

  function contentOf(shape: z.ZodType | string[]) {
    if (Array.isArray(shape)) return Object.fromEntries(shape.map((mediaType) => [mediaType, {}]));
    return { "application/json": { schema: describe(shape) } };
  }

  function operationOf({ method, path, summary, query, body, reply, status = 200, isInternal }: Route) {
    const { properties = {}, required = [] } = query ? describe(query) : {};
    const isApi = path.startsWith("/api/");
    return {
      summary,
      "x-internal": isInternal,
      parameters: [
        ...Array.from(path.matchAll(PATH_PARAMETER), ([, name]) => ({
          name,
          in: "path",
          required: true,
          schema: { type: "string" },
        })),
        ...Object.entries(properties).map(([name, schema]) => ({
          name,
          in: "query",
          required: required.includes(name),
          schema,
        })),
      ],
      ...(body && { requestBody: { required: true, content: contentOf(body) } }),
      responses: {
        [status]: { description: summary, content: contentOf(reply) },
        default: isApi
          ? { description: "What went wrong", content: contentOf(failure) }
          : { description: "A google.rpc.Status", content: contentOf(reply) },
      },
      security: [isApi && method !== "get" ? { token: [] } : {}, { key: [] }],
    };
  }

  const paths: Record<string, object> = {};
  for (const route of routes) {
    const path = route.path.replace(PATH_PARAMETER, "{$1}");
    paths[path] = { ...paths[path], [route.method]: operationOf(route) };
  }
  const securitySchemes = {
    token: {
      type: "apiKey",
      in: "header",
      name: "X-Retake-Token",
      description: "For `retake ui`: from /api/session",
    },
    key: { type: "http", scheme: "bearer", description: "For `retake serve`: from `retake keys create`" },
  };
  return {
    openapi: "3.1.0",
    info: { title: "Retake", version: packageJson.version },
    paths,
    components: { schemas, securitySchemes },
  };
}
