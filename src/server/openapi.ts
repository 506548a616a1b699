import { OpenAPIHono, z } from "@hono/zod-openapi";
import packageJson from "../../package.json" with { type: "json" };
import type { AppEnv } from "./env.ts";
import { HttpError } from "./http-error.ts";
import { bodyAsJson } from "./request-body.ts";
import { failure } from "./schemas.ts";

/** The parts that route definitions share. Request validation and the OpenAPI document both come from those. */

export type Api = OpenAPIHono<AppEnv>;

export const BINARY = "application/octet-stream";

/** Marks a route that belongs to the web app, and may change in any release. */
export const INTERNAL = { "x-internal": true } as const;

export const runParams = z.object({ id: z.string() });

const FAILURE = { description: "What went wrong", content: { "application/json": { schema: failure } } };

/** An app whose routes answer 400 to a request that does not fit their definition. */
export function createApi(): Api {
  return new OpenAPIHono<AppEnv>({
    defaultHook(result) {
      if (result.success) return;
      const part = result.target === "json" ? "body" : result.target;
      const problems = result.error.issues.map(({ path, message }) => [...path, message].join(": "));
      const hint = "/api/openapi.json describes what each route takes.";
      throw new HttpError(
        400,
        "bad_input",
        `The request's ${part} is not valid. ${problems.join("; ")}`,
        hint,
      );
    },
  });
}

export function openApiDocument(api: Api): object {
  const document = api.getOpenAPI31Document({
    openapi: "3.1.0",
    info: { title: "Retake", version: packageJson.version },
    security: [{ token: [] }, { key: [] }],
  });
  const securitySchemes = {
    token: { type: "http", scheme: "bearer", description: "For `retake ui`: from the link that it prints" },
    key: { type: "http", scheme: "bearer", description: "For `retake serve`: from `retake keys create`" },
  };
  return { ...document, components: { ...document.components, securitySchemes } };
}

/** The `responses` of a route that answers with JSON. */
export function jsonReply<Schema extends z.ZodType>(schema: Schema) {
  return { 200: jsonContent(schema, "OK"), default: FAILURE };
}

/** The `responses` of a route that starts work and answers before it ends. */
export function acceptedReply<Schema extends z.ZodType>(schema: Schema) {
  return { 202: jsonContent(schema, "Started"), default: FAILURE };
}

/** The `responses` of a route whose handler builds the reply, in one of these media types. */
export function rawReply(...mediaTypes: string[]) {
  return { 200: rawContent(mediaTypes, "OK"), default: FAILURE };
}

/** The `body` of a route whose handler reads the request, in one of these media types. */
export function rawBody(...mediaTypes: string[]) {
  return { required: true, ...rawContent(mediaTypes, "The bytes") };
}

/** The fields of a route definition that takes a JSON body. */
export function jsonRequest<Params extends z.ZodObject, Schema extends z.ZodType>(
  params: Params,
  schema: Schema,
) {
  return {
    middleware: bodyAsJson,
    request: { params, body: { required: true, content: { "application/json": { schema } } } },
  };
}

export function rawContent(mediaTypes: string[], description: string) {
  return { description, content: Object.fromEntries(mediaTypes.map((type) => [type, {}])) };
}

/** A query parameter that is a number. `z.coerce` would be described as also accepting null. */
export function numeric<Schema extends z.ZodNumber>(schema: Schema) {
  return z.preprocess((value) => (typeof value === "string" ? Number(value) : value), schema);
}

/** A query parameter that may be given several times. */
export function repeatable<Item extends z.ZodType>(item: Item) {
  return z.preprocess((value) => [value].flat(), z.array(item).max(500)).optional();
}

function jsonContent<Schema extends z.ZodType>(schema: Schema, description: string) {
  return { description, content: { "application/json": { schema } } };
}
