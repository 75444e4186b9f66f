import { guard } from "edgeward/hono";
import { Hono } from "hono";

export const user = (c) => c.req.header("x-user");

/** Makes requests as Alice, unless told otherwise. A key of `null` is none. */
export function clientOf(app) {
  const send = (method, { path = "/pay", key, user = "alice", headers, json, body, env, ...init }) => {
    const all = new Headers(json === undefined ? {} : { "content-type": "application/json" });
    if (user !== null) all.set("x-user", user);
    if (key !== null && key !== undefined) all.set("idempotency-key", key);
    for (const [name, value] of Object.entries(headers ?? {})) all.set(name, value);
    const text = typeof json === "string" ? json : JSON.stringify(json);
    return Promise.resolve(
      app.request(path, { method, headers: all, body: body ?? text, duplex: "half", ...init }, env),
    );
  };
  return {
    send,
    get: (options = {}) => send("GET", options),
    post: (options = {}) => send("POST", { key: "k1", ...options }),
  };
}

/** An app behind one guard, which counts its handler's runs and keeps its events. */
export function guarded(options, handler = (c, run) => c.json({ run }, 201), before = []) {
  const app = new Hono();
  const api = { app, runs: 0, events: [], ...clientOf(app) };
  api.eventsOf = (type) => api.events.filter((event) => event.type === type);
  for (const middleware of before) app.use(middleware);
  app.use(guard({ user, onEvent: (event) => api.events.push(event), ...options }));
  app.all("*", (c) => handler(c, ++api.runs));
  app.onError((error, c) => c.json({ error: error.message }, 500));
  return api;
}

/** "201", "201 replayed" or "409 idempotency-key-in-use". */
export async function outcome(pending) {
  const response = await pending;
  if (response.headers.has("idempotent-replayed")) return `${response.status} replayed`;
  const isProblem = response.headers.get("content-type") === "application/problem+json";
  return isProblem ? `${response.status} ${(await response.clone().json()).code}` : `${response.status}`;
}

/** The `env` in which Node's server gives the client's address. */
export const from = (remoteAddress) => ({ incoming: { socket: { remoteAddress } } });
