/** The API, or the worker, of the response-time benchmark. */
import process from "node:process";
import { accepted } from "edgeward/hono";
import { serve } from "edgeward/node";
import { Hono } from "hono";
import { queueOn } from "./support.ts";

function burn() {
  const endsAt = performance.now() + 100;
  while (performance.now() < endsAt);
}

const { role, ...redis } = JSON.parse(process.env.BENCH);
const queue = queueOn(redis, "cpu", { handler: burn, concurrency: 1 });
process.on("disconnect", () => process.exit(0));

if (role === "worker") {
  queue.work();
  process.send("ready");
} else {
  const app = new Hono()
    .post("/inline", (c) => c.json({ result: burn() }))
    .post("/queued", (c) => accepted(c, queue.enqueue({})));
  process.send((await serve(app, { port: 0 })).url);
}
