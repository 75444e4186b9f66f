import { expect, it, onTestFinished, vi } from "vitest";
import { run } from "../../tools/cli/doctor.ts";
import { startLocalRedis } from "../../tools/testing/index.ts";

async function doctor(serverOptions = {}, prepare = (_redis) => []) {
  const redis = await startLocalRedis(serverOptions);
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  onTestFinished(() => log.mockRestore() ?? redis.close());
  const code = await run(["--url", redis.url, `--token=${redis.token}`, ...prepare(redis)]);
  return { code, output: log.mock.calls.join("\n"), keys: await redis.command("KEYS", "*") };
}

const failing = (fault) => (redis) => redis.inject({ kind: "fail", ...fault }) && [];

it("passes a healthy database, and leaves nothing in it", async () => {
  const { code, output, keys } = await doctor();
  for (const check of ["credentials", "scripts", "TIME", "key locking", "Lua"])
    expect(output).toMatch(new RegExp(`^ok +${check}`, "m"));
  expect(output).not.toMatch(/^warn +eviction/m);
  expect([code, keys]).toEqual([0, []]);
});

it("warns of a slow link, a refused TIME and missing key locking", async () => {
  const slow = (redis) => redis.inject({ kind: "delay", ms: 55, when: ([[name]]) => name === "PING" }) && [];
  const { code, output } = await doctor({ time: false, keyLocking: false }, slow);
  expect(output).toMatch(/warn +latency.*primary region.*warn +TIME.*clocks in step.*warn +key locking/s);
  expect(code).toBe(0);
});

/** Gives a fixed reply to the commands that `pattern` finds, as a database of another make would. */
function answer(redis, pattern, reply) {
  const when = ([command]) => pattern.test(command.join(" "));
  redis.inject({ kind: "fail", status: 200, body: JSON.stringify([reply]), when });
}

const REFUSED = { error: "ERR Command is not available" };
const info = (policy) => ({ result: `# Memory\r\nmaxmemory:1000\r\nmaxmemory_policy:${policy}\r\n` });

it.each([
  ["CONFIG GET", { result: ["maxmemory-policy", "volatile-lru"] }, REFUSED, /^warn +eviction.*volatile-lru/m],
  ["INFO if CONFIG is refused", REFUSED, info("allkeys-lfu"), /^warn +eviction.*allkeys-lfu,/m],
  ["INFO if CONFIG has nothing", { result: [] }, info("noeviction"), /^ok +eviction/m],
  ["nowhere if both are refused", { error: "NOPERM config" }, REFUSED, /Eviction is not checked/],
  ["nowhere if INFO leaves it out", REFUSED, info(""), /Eviction is not checked/],
])("reads the eviction policy from %s", async (_name, configReply, infoReply, pattern) => {
  const { code, output } = await doctor({}, (redis) => {
    answer(redis, /^CONFIG/, configReply);
    answer(redis, /^INFO/, infoReply);
    return [];
  });
  expect([code, output]).toEqual([0, expect.stringMatching(pattern)]);
});

it("warns of a Lua that gets multiple assignments wrong", async () => {
  const { code, output } = await doctor({}, (redis) => {
    answer(redis, /a, b = b, a/, { result: [2, 2] });
    return [];
  });
  expect([code, output]).toEqual([0, expect.stringMatching(/^warn +Lua.*2,2.*gopher-lua/m)]);
});

it.each([
  [
    "a wrong token",
    () => ["--token", "wrong"],
    /FAIL +credentials +Redis refused the token.*read-write REST token/s,
  ],
  ["a web page at the URL", failing({ status: 200, body: "<html>" }), /FAIL +credentials.*REST URL/s],
  ["an error for a PING", failing({ status: 503 }), /FAIL +credentials.*the database's status/s],
  [
    "a read-only token",
    failing({ status: 400, body: '{"error":"NOPERM no evalsha"}', when: ([[name]]) => name !== "PING" }),
    /FAIL +scripts.*read-write/s,
  ],
])("fails on %s, and says what to fix", async (_name, prepare, pattern) => {
  const { code, output } = await doctor({}, prepare);
  expect([code, output]).toEqual([1, expect.stringMatching(pattern)]);
});
