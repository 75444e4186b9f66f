/** A client that shows what is on the wire: it follows no redirect, decodes nothing and reuses no socket. */
import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";
import { buffer } from "node:stream/consumers";
import { until } from "../../support/until.ts";

/** Sends a request, and leaves the test to read its answer, or to drop the connection. */
export function begin(url, { method = "POST", headers = {}, body = undefined, agent = false } = {}) {
  const outgoing = request(url, { method, headers, agent });
  const head = once(outgoing, "response").then(([incoming]) => incoming);
  // A dropped connection fails both, and a test that drops one looks at neither.
  head.catch(() => {});
  outgoing.on("error", () => {});
  // A list of chunks goes without a Content-Length.
  if (Array.isArray(body)) for (const chunk of body) outgoing.write(chunk);
  outgoing.end(Array.isArray(body) ? undefined : body);

  return {
    head,
    // workerd does not notice a plain close.
    disconnect: () => void outgoing.socket.resetAndDestroy(),
    async answer() {
      const incoming = await head;
      const bytes = await buffer(incoming);
      const { statusCode: status, headers } = incoming;
      const isJson = /json/.test(headers["content-type"] ?? "") && !headers["content-encoding"];
      const json = isJson ? JSON.parse(`${bytes}`) : undefined;
      return { status, headers, bytes, json, replayed: headers["idempotent-replayed"] === "true" };
    },
  };
}

export const send = (url, options?) => begin(url, options).answer();

/** Repeats a request for as long as its key's first run goes on. */
export function retry(sendAgain) {
  return until(async () => {
    const answer = await sendAgain();
    return answer.status !== 409 && answer.status !== 504 && answer;
  });
}

export function isRefusing(url) {
  const socket = connect(Number(new URL(url).port), "127.0.0.1");
  return once(socket, "connect")
    .then(
      () => false,
      (error) => error.code === "ECONNREFUSED",
    )
    .finally(() => socket.destroy());
}
