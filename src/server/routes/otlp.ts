import { createRoute } from "@hono/zod-openapi";
import type { Context } from "hono";
import {
  type DecodedTraces,
  decodeLogs,
  decodeTraces,
  encodeResponse,
  encodeStatus,
  encodingOf,
} from "../../interop/otlp/intake.ts";
import { CONTENT_TYPES, type Encoding } from "../../interop/otlp/span.ts";
import { HttpError } from "../http-error.ts";
import { createApi, rawBody, rawContent } from "../openapi.ts";
import { readBody } from "../request-body.ts";

const MEDIA_TYPES = Object.values(CONTENT_TYPES);

export const otlpRoutes = createApi();

otlpRoutes.openapi(
  intakeRoute("/v1/traces", "Take in OpenTelemetry spans (OTLP/HTTP). Each trace becomes a run"),
  (c) =>
    takeIn(c, async (body, encoding) => {
      const decoded = decodeTraces(body, encoding);
      if (decoded.spans.length > 0) await c.var.project.ingest(decoded.spans);
      return decoded;
    }),
);

otlpRoutes.openapi(
  intakeRoute(
    "/v1/logs",
    "Take in OpenTelemetry log records (OTLP/HTTP). Those about calls join their spans",
  ),
  (c) =>
    takeIn(c, async (body, encoding) => {
      await c.var.project.ingestLogs(decodeLogs(body, encoding));
      return { rejected: 0, reason: undefined };
    }),
);

function intakeRoute<Path extends string>(path: Path, summary: string) {
  return createRoute({
    method: "post",
    path,
    summary,
    // `retake ui` asks for nothing here.
    security: [{}, { key: [] }],
    request: { body: rawBody(...MEDIA_TYPES) },
    responses: {
      200: rawContent(MEDIA_TYPES, "OK"),
      default: rawContent(MEDIA_TYPES, "A google.rpc.Status"),
    },
  });
}

async function takeIn(
  c: Parameters<typeof readBody>[0],
  store: (body: Uint8Array, encoding: Encoding) => Promise<Omit<DecodedTraces, "spans">>,
) {
  const encoding = encodingOf(c.req.header("Content-Type"));
  if (!encoding)
    throw new HttpError(415, "bad_input", `The content type must be ${MEDIA_TYPES.join(" or ")}`);
  const result = await store(await readBody(c), encoding).catch((error: unknown) => {
    // A system error such as a full disk may pass. Exporters retry after a 503, and drop the batch after a 500.
    throw error instanceof Error && "syscall" in error
      ? new HttpError(503, "unavailable", error.message)
      : error;
  });
  return c.body(new Uint8Array(encodeResponse(result, encoding)), 200, {
    "Content-Type": CONTENT_TYPES[encoding],
  });
}

/** A `google.rpc.Status`, in the request's own encoding. */
export function otlpErrorResponse(c: Context, { status, message }: HttpError): Response {
  const encoding = encodingOf(c.req.header("Content-Type")) ?? "json";
  return c.body(new Uint8Array(encodeStatus(status, message, encoding)), status, {
    "Content-Type": CONTENT_TYPES[encoding],
  });
}
