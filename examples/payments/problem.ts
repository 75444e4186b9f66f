import type { Context } from "hono";

const TITLES = { 400: "Bad Request", 401: "Unauthorized", 402: "Payment Required", 404: "Not Found" };

/** The API's own errors, in the form that the guard gives to its refusals (RFC 9457). */
export function problem(c: Context, status: keyof typeof TITLES, code: string, detail: string): Response {
  const body = { type: "about:blank", title: TITLES[status], status, detail, code };
  return c.json(body, status, { "Content-Type": "application/problem+json" });
}
