/** One version of edgeward in a deploy, and the services that the checks build from it. */
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { Hono } from "hono";
import { run } from "../../runtimes/support/child.ts";
import { clientOf, user } from "../../support/app.ts";

export async function loadVersion(installation, redis) {
  const entries = ["edgeward", "edgeward/hono", "edgeward/redis", "edgeward/jobs"];
  const edgeward = Object.assign({}, ...(await Promise.all(entries.map(installation.load))));
  // On a loaded machine, the default deadline could turn any check into a check of outages.
  const connection = { url: redis.url, token: redis.token, timeout: "1m" };
  const store = (options = {}) => edgeward.redisStore({ ...connection, ...options });

  /** A guarded Hono app. It keeps its events, and the idempotency state of each run of its handler. */
  function service(options, handler = (c) => c.json({}, 201)) {
    const [events, runs] = [[], []];
    const app = new Hono()
      .use(edgeward.guard({ store: store(), user, onEvent: (event) => events.push(event), ...options }))
      .all("*", (c) => {
        runs.push(c.var.guard.idempotency);
        return handler(c);
      });
    const settlement = () => events.find(({ type }) => type === "settled")?.outcome;
    return { ...clientOf(app), runs, settlement };
  }

  /** Runs a program of this folder in a process of its own, where `edgeward` means this version. */
  function start(name, ...args) {
    const program = join(installation.project, name);
    copyFileSync(new URL(name, import.meta.url), program);
    return run([process.execPath, program, JSON.stringify(connection), ...args]);
  }

  /** Starts a process that takes a "request" or a "job", and kills it. Resolves to what its handler was given. */
  async function crashDuring(work) {
    const child = start("unfinished.js", work);
    const [, given] = await child.printed(/^started (.*)\n/m).finally(child.stop);
    return JSON.parse(given);
  }

  return {
    installation,
    edgeward,
    store,
    service,
    start,
    crashDuring,
    records: () => edgeward.idempotencyRecords(store()),
    limiter: (policy) => edgeward.createLimiter({ store: store(), policy }),
    queue: (options = {}) =>
      edgeward.createQueue({ store: edgeward.redisJobStore(connection), name: "reports", ...options }),
  };
}
