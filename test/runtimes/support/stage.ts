import { randomUUID } from "node:crypto";
import { startLocalRedis } from "edgeward/testing";
import { afterAll, beforeAll } from "vitest";
import { launch, launchEntry } from "../launch.ts";
import { startControl } from "./control.ts";
import { begin, send } from "./http.ts";

export const FIXTURE = "test/runtimes/fixtures/app.ts";
export const ORIGIN = "https://shop.example";

/**
 * What one test file shares: a Redis, the control server, and the fixture app on each of `runtimes`.
 * Whatever is launched through it ends with the file.
 */
export function useStage(runtimes = []) {
  const launches = [];
  const track = (launching) => {
    launches.push(launching);
    return launching;
  };

  const stage = {
    redis: undefined,
    control: undefined,
    env: undefined,
    /** The fixture app, by runtime. */
    servers: {},
    launch: (runtime, env = {}, module = FIXTURE) => track(launch(runtime, module, { ...stage.env, ...env })),
    launchEntry: (runtime, entry, env = {}) => track(launchEntry(runtime, entry, { ...stage.env, ...env })),

    /** A request to the fixture app that has a key and a gate of its own, and can be sent any number of times. */
    call(
      server,
      handler,
      { mount = "guard", keyed = true, body = '{"amount":5}', headers = {}, ...options } = {},
    ) {
      const id = randomUUID();
      const url = (target) => `${target.url}/${mount}/${handler}/${id}`;
      const request = (changes) => ({
        body,
        ...changes,
        headers: {
          "Content-Type": "application/json",
          "X-Options": JSON.stringify(options),
          "X-User": id,
          Origin: ORIGIN,
          ...(keyed && { "Idempotency-Key": id }),
          ...headers,
          ...changes.headers,
        },
      });
      return {
        id,
        gate: stage.control.gate(id),
        begin: ({ to = server, ...changes } = {}) => begin(url(to), request(changes)),
        send: ({ to = server, ...changes } = {}) => send(url(to), request(changes)),
        /** How often the handler has started in one process. Unlike the gate's count, it never lags. */
        runs: async (on = server) => (await send(`${on.url}/runs/${id}`, { method: "GET" })).json,
      };
    },

    /**
     * Gives a call, and its 504, whose handler is still running. On a busy machine a deadline can pass before
     * the handler starts, which is another case, so that is tried again. Only this send has the short deadline.
     */
    async timeOut(server, handler, options = {}) {
      for (let timeout = 100; ; timeout *= 2) {
        const call = stage.call(server, handler, options);
        const answer = await call.send({ headers: { "X-Options": JSON.stringify({ timeout }) } });
        if (answer.status !== 504 || (await call.runs()) > 0) return [call, answer];
      }
    },
  };

  beforeAll(async () => {
    [stage.redis, stage.control] = await Promise.all([startLocalRedis(), startControl()]);
    stage.env = {
      UPSTASH_REDIS_REST_URL: stage.redis.url,
      UPSTASH_REDIS_REST_TOKEN: stage.redis.token,
      CONTROL_URL: stage.control.url,
    };
    await Promise.all(
      runtimes.map(async (runtime) => {
        stage.servers[runtime] = await stage.launch(runtime);
      }),
    );
  });

  afterAll(async () => {
    await Promise.allSettled(launches.map(async (launching) => (await launching).stop()));
    stage.control?.close();
    await stage.redis?.close();
  });

  return stage;
}

/** Gives a list that grows by each HTTP call to Redis that mentions `text`, as its commands. */
export function recordCalls(redis, text) {
  const calls = [];
  redis.inject({
    kind: "hang",
    // It only listens: no request is picked.
    when(commands) {
      if (JSON.stringify(commands).includes(text)) calls.push(commands);
      return false;
    },
  });
  return calls;
}
