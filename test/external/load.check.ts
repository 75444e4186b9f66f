/** The guard under load. redis-server, its REST server, the app and the clients each have a process. */
import { once, setMaxListeners } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeEach, expect, it, onTestFinished } from "vitest";
import { run } from "../runtimes/support/child.ts";
import { countEach, keyed, send } from "./load/client.ts";

const LOAD_MS = 6000;
const OTHER_USERS = 8;
const PATIENCE_MS = 10_000;
const BURST = 3000;

let url: string;

function start(args, env = {}) {
  return run([process.execPath, "--import", "tsx", ...args], env, { maxLifeMs: 60_000 });
}

beforeEach(async () => {
  const redis = start(["tools/cli/main.ts", "redis", "--engine", "redis-server"]);
  onTestFinished(async () => {
    // SIGKILL would leave its redis-server behind.
    redis.kill("SIGTERM");
    await redis.exited;
  });
  const [, restUrl, token] = await redis.printed(/_URL=(\S+)\n.*_TOKEN=(\S+)\n/);
  const env = { UPSTASH_REDIS_REST_URL: restUrl, UPSTASH_REDIS_REST_TOKEN: token };
  const app = start(["test/external/load/app.ts"], env);
  onTestFinished(app.stop);
  [, url] = await app.printed(/Ready on (\S+)\n/);
  expect(await send(`${url}/api/orders`, { headers: keyed("first", "first"), body: "{}" })).toBe(201);
});

/** Orders and reads in turn for `LOAD_MS`, and returns the outcomes. */
async function ordinaryUser(user) {
  const outcomes = [];
  for (const endsAt = performance.now() + LOAD_MS; performance.now() < endsAt; await sleep(50)) {
    const order = { headers: keyed(user, `order-${outcomes.length}`), body: "{}" };
    const request = outcomes.length % 2 === 0 ? order : { headers: { "x-user": user } };
    const signal = AbortSignal.timeout(PATIENCE_MS);
    outcomes.push(await send(`${url}/api/orders`, { ...request, agent: false, signal }));
  }
  return outcomes;
}

it.each([
  ["sends 10 MiB JSON bodies", "uploads", "201"],
  ["replays 1 MiB responses", "replays", "replay"],
])("serves other users beside one who %s on 32 connections", async (_name, kind, served) => {
  const heavy = start(["test/external/load/heavy-user.ts", url, kind]);
  onTestFinished(heavy.stop);
  await heavy.printed(/Started/);
  const users = Array.from({ length: OTHER_USERS }, (_, index) => ordinaryUser(`user-${index}`));
  const others = countEach((await Promise.all(users)).flat());
  console.log(kind, { others, heavy: countEach(heavy.output().match(/(?<=outcome )\S+/g) ?? []) });
  expect(others).toEqual({ 200: expect.any(Number), 201: expect.any(Number) });
  // The load was real, and was not simply turned away.
  await heavy.printed(new RegExp(`outcome ${served}`));
});

it("admits exactly 100 of a burst of 3,000 connections under a global limit of 100", async () => {
  const sockets = [];
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
  });
  // All are connected first, a few at a time, so that the listen queue does not spread the burst out.
  while (sockets.length < BURST) {
    const group = Array.from({ length: 100 }, () => connect(Number(new URL(url).port), "127.0.0.1"));
    sockets.push(...group);
    await Promise.all(group.map((socket) => once(socket, "connect")));
  }
  const signal = AbortSignal.timeout(PATIENCE_MS);
  setMaxListeners(BURST, signal);
  const outcomes = sockets.map((socket, index) =>
    send(`${url}/tickets`, {
      headers: { "x-user": `user-${index}` },
      createConnection: () => socket,
      signal,
    }),
  );
  expect(countEach(await Promise.all(outcomes))).toEqual({ 200: 100, 429: BURST - 100 });
});
