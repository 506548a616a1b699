import { createRoute } from "@hono/zod-openapi";
import type { Context } from "hono";
import { decodeTraces, encodeResponse, encodeStatus, encodingOf } from "../../interop/otlp/intake.ts";
import { CONTENT_TYPES } from "../../interop/otlp/span.ts";
import { HttpError } from "../http-error.ts";
import { createApi, rawBody, rawContent } from "../openapi.ts";
import { readBody } from "../request-body.ts";

const MEDIA_TYPES = Object.values(CONTENT_TYPES);

export const otlpRoutes = createApi();

otlpRoutes.openapi(
  createRoute({
    method: "post",
    path: "/v1/traces",
    summary: "Take in OpenTelemetry spans (OTLP/HTTP). Each trace becomes a run",
    // `retake ui` asks for nothing here.
    security: [{}, { key: [] }],
    request: { body: rawBody(...MEDIA_TYPES) },
    responses: {
      200: rawContent(MEDIA_TYPES, "OK"),
      default: rawContent(MEDIA_TYPES, "A google.rpc.Status"),
    },
  }),
  async (c) => {
    const encoding = encodingOf(c.req.header("Content-Type"));
    if (!encoding)
      throw new HttpError(415, "bad_input", `The content type must be ${MEDIA_TYPES.join(" or ")}`);
    const decoded = decodeTraces(await readBody(c), encoding);
    try {
      if (decoded.spans.length > 0) await c.var.project.ingest(decoded.spans);
    } catch (error) {
      // A system error such as a full disk may pass. Exporters retry after a 503, and drop the batch after a 500.
      if (error instanceof Error && "syscall" in error)
        throw new HttpError(503, "unavailable", error.message);
      throw error;
    }
    return c.body(new Uint8Array(encodeResponse(decoded, encoding)), 200, {
      "Content-Type": CONTENT_TYPES[encoding],
    });
  },
);

/** A `google.rpc.Status`, in the request's own encoding. */
export function otlpErrorResponse(c: Context, { status, message }: HttpError): Response {
  const encoding = encodingOf(c.req.header("Content-Type")) ?? "json";
  return c.body(new Uint8Array(encodeStatus(status, message, encoding)), status, {
    "Content-Type": CONTENT_TYPES[encoding],
  });
}
