import type { Context } from "hono";
import { z } from "zod";
import { tryParseJson } from "../base/json.ts";
import type { AppEnv } from "./backend.ts";
import { HttpError } from "./http-error.ts";
import { readBody } from "./request-body.ts";

/** Each route is described once. The server and its OpenAPI document are both made from that. */
export interface Route<Query = unknown, Body = unknown, Reply = unknown> {
  method: "get" | "post" | "delete";
  /** With parameters as `:name`. */
  path: string;
  summary: string;
  query?: z.ZodType<Query>;
  /** A JSON body, or the media types of one that the handler reads itself. */
  body?: z.ZodType<Body> | string[];
  /** A JSON reply, or the media types of a `Response` that the handler makes itself. */
  reply: z.ZodType<Reply> | string[];
  status?: 200 | 202;
  /** Shaped for the web app, and promised to nobody else. */
  isInternal?: true;
  handle(c: Context<AppEnv>, input: { query: Query; body: Body }): Promise<NoInfer<Reply> | Response>;
}

export function route<Query, Body, Reply>(definition: Route<Query, Body, Reply>): Route {
  return definition;
}

export async function answer(c: Context<AppEnv>, { query, body, status, handle }: Route): Promise<Response> {
  const reply = await handle(c, {
    query: query && check(query, queryOf(c), "query"),
    body: body instanceof z.ZodType ? check(body, await jsonOf(c), "body") : undefined,
  });
  return reply instanceof Response ? reply : c.json(reply, status);
}

export function param(c: Context, name: string): string {
  return c.req.param(name) ?? "";
}

/** A parameter that may be given several times. */
export function repeatable<Item extends z.ZodType>(item: Item) {
  return z.preprocess((value) => [value].flat(), z.array(item).max(500)).optional();
}

function queryOf(c: Context): Record<string, unknown> {
  const entries = Object.entries(c.req.queries());
  return Object.fromEntries(entries.map(([name, values]) => [name, values.length > 1 ? values : values[0]]));
}

async function jsonOf(c: Context<AppEnv>): Promise<unknown> {
  const body = tryParseJson((await readBody(c)).toString());
  if (body === undefined) throw new HttpError(400, "bad_input", "The request's body is not JSON");
  return body;
}

function check<Value>(schema: z.ZodType<Value>, value: unknown, where: string): Value {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const problems = error.issues.map(({ path, message }) => [...path, message].join(": "));
  const hint = "/api/openapi.json describes what each route takes.";
  throw new HttpError(400, "bad_input", `The request's ${where} is not valid. ${problems.join("; ")}`, hint);
}
