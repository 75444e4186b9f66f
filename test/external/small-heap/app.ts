/** A keyed route that reads its body without parsing it, so that the heap is the guard's to use. */
import { getHeapStatistics } from "node:v8";
import { memoryStore } from "edgeward";
import { guard } from "edgeward/hono";
import { Hono } from "hono";

export default function createApp() {
  const app = new Hono()
    .use(guard({ store: memoryStore(), user: () => "alice", idempotency: true }))
    .post("/", async (c) => {
      const { byteLength } = await c.req.arrayBuffer();
      return c.json({ byteLength, heapLimit: getHeapStatistics().heap_size_limit }, 201);
    });
  return (request, platform) => app.fetch(request, platform.env);
}
