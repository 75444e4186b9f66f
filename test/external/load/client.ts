/** The load checks' HTTP client, which costs far less than `fetch` and so leaves the cores to the app. */
import { request } from "node:http";

/** Resolves with the status once the whole response is read, or with the code of the error that ended it. */
export function send(url, { body = undefined, ...options }) {
  return new Promise((resolve) => {
    const fail = (error) => resolve(error.code ?? error.name);
    request(url, { method: body ? "POST" : "GET", ...options }, (response) => {
      const isReplay = "idempotent-replayed" in response.headers;
      response.on("error", fail).on("end", () => resolve(isReplay ? "replay" : response.statusCode));
      response.resume();
    })
      .on("error", fail)
      .end(body);
  });
}

export function keyed(user, key) {
  return { "x-user": user, "idempotency-key": key, "content-type": "application/json" };
}

export function countEach(outcomes) {
  const counts = {};
  for (const outcome of outcomes) counts[outcome] = (counts[outcome] ?? 0) + 1;
  return counts;
}
