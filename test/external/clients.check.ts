/** Clients that know nothing of edgeward pay the example, with their own retries. */
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { promisify } from "node:util";
import { startLocalRedis } from "edgeward/testing";
import ky from "ky";
import Stripe from "stripe";
import { afterAll, beforeAll, describe, it } from "vitest";
import { launchEntry } from "../runtimes/launch.ts";

const started = {};
beforeAll(async () => {
  started.redis = await startLocalRedis();
  const { url, token } = started.redis;
  started.api = await launchEntry("node", "examples/node.ts", {
    UPSTASH_REDIS_REST_URL: url,
    UPSTASH_REDIS_REST_TOKEN: token,
  });
});
afterAll(() => Promise.all([started.api.stop(), started.redis.close()]));

/** Stands in front of the example, notes each answer, and may cut the connection in place of the first. */
async function startProxy(dropsFirst) {
  const answers = [];
  const server = createServer((incoming, outgoing) => {
    const { method, headers } = incoming;
    const onResponse = (response) => {
      answers.push(`${response.statusCode}${response.headers["idempotent-replayed"] ? " replayed" : ""}`);
      if (dropsFirst && answers.length === 1) response.resume().on("end", () => outgoing.destroy());
      else response.pipe(outgoing.writeHead(response.statusCode, response.headers));
    };
    incoming.pipe(forward(started.api.url + incoming.url, { method, headers }, onResponse));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { answers, port: server.address().port, close: () => void server.close().closeAllConnections() };
}

const paymentsAt = (port) => `http://127.0.0.1:${port}/api/payments`;

const CLIENTS = {
  // It makes a bare key of its own, and sends a form.
  stripe: (port, token, order) =>
    new Stripe(token, {
      host: "127.0.0.1",
      port,
      protocol: "http",
      maxNetworkRetries: 6,
      telemetry: false,
    }).rawRequest("POST", "/api/payments", order),

  ky: (port, token, order) =>
    ky
      .post(paymentsAt(port), {
        json: order,
        headers: { authorization: `Bearer ${token}`, "idempotency-key": crypto.randomUUID() },
        retry: {
          limit: 6,
          methods: ["post"],
          statusCodes: [409, 429, 503, 504],
          afterStatusCodes: [409, 429, 503, 504],
        },
      })
      .json(),

  async curl(port, token, order) {
    const headers = [
      "-H",
      `Authorization: Bearer ${token}`,
      "-H",
      `Idempotency-Key: "${crypto.randomUUID()}"`,
      "-H",
      "Content-Type: application/json",
    ];
    const flags = ["--silent", "--noproxy", "*", "--fail", "--retry", "6", "--retry-all-errors"];
    return JSON.parse(
      (
        await promisify(execFile)("curl", [
          ...flags,
          ...headers,
          "--data",
          JSON.stringify(order),
          paymentsAt(port),
        ])
      ).stdout,
    );
  },
};

describe.each(Object.keys(CLIENTS))("%s ends with one charge", (client) => {
  it.concurrent.for([
    ["after a timeout", "slow", "504"],
    ["after a dropped response", "good", "201"],
  ])("%s", async ([, card, firstAnswer], { expect, onTestFinished }) => {
    const proxy = await startProxy(card === "good");
    onTestFinished(proxy.close);
    const token = `demo-${client}-${card}`;
    const payment = await CLIENTS[client](proxy.port, token, { amount: 4200, currency: "EUR", card });

    expect([proxy.answers[0], proxy.answers.at(-1)]).toEqual([firstAnswer, "201 replayed"]);
    const ledger = await fetch(`${started.api.url}/api/payments`, {
      headers: { authorization: `Bearer ${token}` },
    });
    expect((await ledger.json()).payments).toEqual([
      { id: payment.id, chargeId: payment.chargeId, amount: 4200, currency: "EUR" },
    ]);
  });
});
