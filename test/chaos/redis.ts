import { once } from "node:events";
import { createServer } from "node:net";
import { run } from "../runtimes/support/child.ts";

/** A redis-server that writes each change to `folder` before it answers, and can be killed and started again. */
export async function startDurableRedis(folder) {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  const password = crypto.randomUUID();
  const settings = {
    bind: "127.0.0.1",
    port,
    requirepass: password,
    dir: folder,
    appendonly: "yes",
    appendfsync: "always",
  };
  const flags = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, `${value}`]);

  async function start() {
    const child = run(["redis-server", ...flags], {}, { maxLifeMs: 600_000 });
    await child.printed(/ready to accept connections/i);
    return child;
  }

  let server = await start();
  return {
    redisUrl: `redis://default:${password}@127.0.0.1:${port}`,
    async restart(whileDown) {
      await server.stop();
      await whileDown();
      server = await start();
    },
    stop: () => server.stop(),
  };
}
