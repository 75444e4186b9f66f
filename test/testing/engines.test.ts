import { once } from "node:events";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type LocalRedisOptions, startLocalRedis } from "edgeward/testing";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { ownRedis, post, result, takenPort } from "./support.ts";

afterEach(() => void vi.unstubAllEnvs());

/** Points an environment variable at an empty directory. */
function emptyDirectoryAs(name: string): string {
  const directory = mkdtempSync(join(tmpdir(), "edgeward-test-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  vi.stubEnv(name, directory);
  return directory;
}

/** Stands in for an existing Redis, so that these tests need none. Each read is one command; CRASH gets no reply. */
async function mockRedis() {
  const received: string[] = [];
  const sockets = new Set<Socket>();
  const server = createServer((socket) => {
    sockets.add(socket.on("error", () => {}));
    socket.on("data", (data) => {
      const name = String(data).split("\r\n")[2].toUpperCase();
      if (name !== "INFO") received.push(name);
      if (name === "CRASH") socket.destroy();
      else socket.write("+OK\r\n");
    });
  });
  const start = (port: number) => once(server.listen(port, "127.0.0.1"), "listening");
  const stop = () => {
    for (const socket of sockets) socket.destroy();
    return new Promise<void>((resolve) => server.close(() => resolve()));
  };
  await start(0);
  onTestFinished(stop);
  const { port } = server.address() as AddressInfo;
  return { redisUrl: `redis://127.0.0.1:${port}`, received, stop, restart: () => start(port) };
}

test("the environment selects the engine, and an option overrides it", async () => {
  vi.stubEnv("EDGEWARD_REDIS_ENGINE", "embedded");
  expect(await ownRedis()).toMatchObject({ engine: "embedded", redisUrl: undefined });
  vi.stubEnv("EDGEWARD_REDIS_ENGINE", "nonsense");
  await expect(startLocalRedis()).rejects.toThrow(/EDGEWARD_REDIS_ENGINE must be one of/);
  expect((await ownRedis({ engine: "embedded" })).engine).toBe("embedded");
});

test("without redis-server, auto is embedded and asking for it is an error", async () => {
  emptyDirectoryAs("PATH");
  expect((await ownRedis({ engine: "auto" })).engine).toBe("embedded");
  await expect(startLocalRedis({ engine: "redis-server" })).rejects.toThrow(/redis-server is not on PATH/);
});

test("the embedded engine has loaded its Lua by the time it is ready", async () => {
  const instantiate = vi.spyOn(WebAssembly, "instantiate");
  onTestFinished(() => instantiate.mockRestore());
  const redis = await ownRedis({ engine: "embedded" });
  expect(instantiate).toHaveBeenCalled();
  instantiate.mockClear();
  expect(await redis.command("EVAL", 'return redis.call("DBSIZE")', 0)).toBe(0);
  expect(instantiate).not.toHaveBeenCalled();
});

test("close() leaves no file or exit listener, and can be repeated", async () => {
  const directory = emptyDirectoryAs("TMPDIR");
  const listeners = process.listenerCount("exit");
  const redis = await startLocalRedis();
  await Promise.all([redis.close(), redis.close()]);
  expect([readdirSync(directory), process.listenerCount("exit")]).toEqual([[], listeners]);
  await expect(redis.command("PING")).rejects.toThrow(/closed/);
});

test("a taken port is named, and the engine is not left behind", async () => {
  const directory = emptyDirectoryAs("TMPDIR");
  const port = await takenPort();
  await expect(startLocalRedis({ port })).rejects.toThrow(`port ${port} of 127.0.0.1: it is already in use`);
  expect(readdirSync(directory)).toEqual([]);
});

test("an existing Redis gets only the caller's commands, and none twice", async () => {
  const { redisUrl, received } = await mockRedis();
  const redis = await ownRedis({ redisUrl });
  expect(redis).toMatchObject({ engine: "external", redisUrl });
  expect((await post(redis, ["CRASH"])).status).toBe(503);
  expect(await result(redis, "PING")).toBe("OK");
  await redis.close();
  expect(received).toEqual(["CRASH", "PING"]);
});

test("an existing Redis gives 503s while it is down, and is used again once it is back", async () => {
  const { redisUrl, received, stop, restart } = await mockRedis();
  const redis = await ownRedis({ redisUrl });
  await stop();
  expect((await post(redis, ["INCR", "n"])).status).toBe(503);
  expect((await post(redis, [["INCR", "n"]], "/pipeline")).status).toBe(503);
  await restart();
  expect(await result(redis, "PING")).toBe("OK");
  expect(received).toEqual(["PING"]);
});

test("a Redis that cannot be used is named without its password", async () => {
  const host = `127.0.0.1:${await takenPort()}`;
  const error = await startLocalRedis({ redisUrl: `redis://:hunter2@${host}` }).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "redis-unreachable", message: expect.stringContaining(host) });
  expect(error.message).not.toContain("hunter2");
});

test.each([
  [{ engine: "valkey" }, /engine must be one of/],
  [{ engine: "embedded", redisUrl: "redis://127.0.0.1:0" }, /engine must be left out/],
  [{ redisUrl: "https://:hunter2@127.0.0.1:0" }, /redisUrl must be .*rediss:\/\/$/],
  [{ port: 70_000 }, /port must be/],
  [{ token: "" }, /token must be/],
  [{ time: "no" }, /time must be/],
  [{ host: "127.0.0.1" }, /each name in/],
])("the options %j are refused with their cause", async (options, message) => {
  await expect(startLocalRedis(options as LocalRedisOptions)).rejects.toThrow(message);
});
