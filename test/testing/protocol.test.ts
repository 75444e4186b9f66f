import { createHash } from "node:crypto";
import { describe, expect, test } from "vitest";
import { KEY_LOCKING, ownRedis, post, refusal, request, result, sharedRedis } from "./support.ts";

const redis = sharedRedis();
const sha1 = (source: string) => createHash("sha1").update(source).digest("hex");
const BASE64 = { headers: { "upstash-encoding": "base64" } };

describe("requests", () => {
  test("numbers and booleans are taken as their text", async () => {
    await result(redis(), "MSET", "a", 1.5, "b", true);
    expect(await result(redis(), "MGET", "a", "b", "c")).toEqual(["1.5", "true", null]);
  });

  test("a command in the path is followed by the body and then the query", async () => {
    await request(redis(), "/set/a%2Fb?EX=100&NX", { body: new Uint8Array([255, 0]) });
    const response = await request(redis(), "/get/a%2Fb", { method: "GET", ...BASE64 });
    expect(await response.json()).toEqual({ result: "/wA=" });
    expect(await redis().command("TTL", "a/b")).toBeGreaterThan(0);
  });

  test("the token may come in the query", async () => {
    const response = await fetch(`${redis().url}/echo/hello?_token=${redis().token}`);
    expect(await response.json()).toEqual({ result: "hello" });
  });

  test.each(["", "wrong"])("the token %j gets a 401, and nothing is applied", async (token) => {
    expect(await post({ url: redis().url, token }, ["SET", "a", 1])).toEqual({
      status: 401,
      json: { error: "WRONGPASS invalid or missing auth token" },
    });
    expect(await redis().command("EXISTS", "a")).toBe(0);
  });

  test("other methods get a 405", async () => {
    expect((await request(redis(), "/ping", { method: "DELETE" })).status).toBe(405);
  });

  test.each([
    ["/", "{"],
    ["/", "[]"],
    ["/", '["SET","a",null]'],
    ["/", '[["PING"]]'],
    ["/pipeline", "[]"],
    ["/pipeline", '["PING"]'],
    ["/get/%zz", ""],
  ])("%s with the body %j gets a 400 that says why", async (path, body) => {
    const response = await request(redis(), path, { body });
    expect(response.status).toBe(400);
    expect((await response.json()).error).toMatch(/^ERR failed to parse the request: ./);
  });

  test("a request over 10 MiB is refused", async () => {
    expect(await refusal(redis(), "SET", "a", "x".repeat(10 * 2 ** 20))).toMatch(/max request size exceeded/);
  });

  test.each([
    "blpop a 0",
    "XREAD BLOCK 0 STREAMS a $",
    "SUBSCRIBE a",
    "WATCH a",
    "MULTI",
    "SELECT 1",
    "QUIT",
  ])("%s is refused, and the connection stays usable", async (command) => {
    expect(await refusal(redis(), ...command.split(" "))).toMatch(/not supported over REST/);
    expect(await result(redis(), "PING")).toBe("PONG");
  });

  test("a stream named block can be read", async () => {
    expect(await result(redis(), "XREAD", "STREAMS", "block", "0")).toBeNull();
  });

  test("a pipeline keeps its order and goes on after an error", async () => {
    const commands = ["SET a x", "WATCH a", "INCR a", "GET a"].map((line) => line.split(" "));
    expect(await post(redis(), commands, "/pipeline")).toEqual({
      status: 200,
      json: [
        { result: "OK" },
        { error: expect.stringContaining("WATCH") },
        { error: "ERR value is not an integer or out of range" },
        { result: "x" },
      ],
    });
    expect((await post(redis(), [["WATCH", "a"]], "/pipeline")).json).toHaveLength(1);
  });

  test("a transaction goes on after a command that fails as it runs", async () => {
    const commands = ["SET a x", "INCR a", "GET a"].map((line) => line.split(" "));
    const { json } = await post(redis(), commands, "/multi-exec");
    expect(json).toEqual([{ result: "OK" }, { error: expect.any(String) }, { result: "x" }]);
  });

  test.each(["GET", "NOSUCH", "WATCH"])("a transaction with a bare %s is discarded whole", async (name) => {
    const { status, json } = await post(redis(), [["SET", "a", 1], [name]], "/multi-exec");
    expect([status, json.error.toUpperCase()]).toEqual([400, expect.stringContaining(name)]);
    expect(await result(redis(), "GET", "a")).toBeNull();
  });
});

describe("replies", () => {
  test("base64 covers every string but a reply of OK, and no error", async () => {
    const commands = ["SET a OK", "MGET a b", "ECHO é", "INCR n", "GET"].map((line) => line.split(" "));
    expect((await post(redis(), commands, "/pipeline", BASE64)).json).toEqual([
      { result: "OK" },
      { result: ["T0s=", null] },
      { result: "w6k=" },
      { result: 1 },
      { error: "ERR wrong number of arguments for 'get' command" },
    ]);
  });

  test("a hash is a flat list in the order of writing", async () => {
    await result(redis(), "HSET", "h", "b", "x", 1, "y", "__proto__", "z");
    expect(await result(redis(), "hgetall", "h")).toEqual(["b", "x", "1", "y", "__proto__", "z"]);
  });

  test("scores are strings", async () => {
    await result(redis(), "ZADD", "z", "-inf", "a", 1.5, "b", 1760000000123, "c");
    const scores = await result(redis(), "ZRANGE", "z", 0, -1, "WITHSCORES");
    expect(scores).toEqual(["a", "-inf", "b", "1.5", "c", "1760000000123"]);
    expect(await result(redis(), "ZSCORE", "z", "b")).toBe("1.5");
  });

  test.each([
    ["{1760000000123, -3.9}", [1760000000123, -3]],
    ["{1, {2, {'x'}, {}}, false, true, nil, 5}", [1, [2, ["x"], []], null, 1]],
    ["nil", null],
    ["false", null],
    ["{ARGV[1], #ARGV[1], 'ü😀'}", ["é😀\0", 7, "ü😀"]],
  ])("Lua's %s comes back as Redis gives it", async (value, expected) => {
    expect(await result(redis(), "EVAL", `return ${value}`, 0, "é😀\0")).toEqual(expected);
  });

  test("1 MiB of text passes through a script unchanged", async () => {
    const value = "😀".repeat(2 ** 18);
    const script = "redis.call('SET', KEYS[1], ARGV[1]) return redis.call('GET', KEYS[1])";
    expect((await result(redis(), "EVAL", script, 1, "a", value)) === value).toBe(true);
  });

  test("concurrent scripts and transactions are each atomic", async () => {
    const script = "local n = (redis.call('GET', KEYS[1]) or 0) + 1 redis.call('SET', KEYS[1], n) return n";
    const increment = ["INCR", "n"];
    await Promise.all(
      Array.from({ length: 15 }).flatMap(() => [
        result(redis(), "EVAL", script, 1, "n"),
        post(redis(), [increment, increment], "/multi-exec").then(({ json }) => {
          expect(json[1].result).toBe(json[0].result + 1);
        }),
      ]),
    );
    expect(await redis().command("GET", "n")).toBe("45");
  });
});

describe("scripts", () => {
  const flagged = `${KEY_LOCKING}return 7`;

  test.each(["return 7", flagged])("%j is known by its hash from EVAL until SCRIPT FLUSH", async (script) => {
    const hash = sha1(script);
    expect(await refusal(redis(), "EVALSHA", hash, 0)).toMatch(/^NOSCRIPT/);
    expect(await result(redis(), "EVAL", script, 0)).toBe(7);
    expect(await result(redis(), "evalsha", hash, 0)).toBe(7);
    expect(await result(redis(), "EVALSHA_RO", hash, 0)).toBe(7);
    await redis().command("SCRIPT", "FLUSH");
    expect(await refusal(redis(), "EVALSHA", hash, 0)).toMatch(/^NOSCRIPT/);
    expect(await result(redis(), "EVAL_RO", script, 0)).toBe(7);
  });

  test("SCRIPT LOAD and EXISTS use the hash of the source as it was sent", async () => {
    expect(await result(redis(), "script", "load", flagged)).toBe(sha1(flagged));
    expect(await result(redis(), "SCRIPT", "EXISTS", sha1(flagged), sha1("other"))).toEqual([1, 0]);
    await result(redis(), "SCRIPT", "FLUSH");
    expect(await result(redis(), "SCRIPT", "EXISTS", sha1(flagged))).toEqual([0]);
  });

  test("an error names the line of the source as it was sent", async () => {
    expect(await refusal(redis(), "EVAL", `${KEY_LOCKING}error('no')`, 0)).toContain("user_script:2");
  });

  test("only the latest 1,000 flagged scripts are remembered", async () => {
    const scripts = Array.from({ length: 1001 }, (_, index) => `${KEY_LOCKING}return ${index}`);
    await post(
      redis(),
      scripts.map((script) => ["SCRIPT", "LOAD", script]),
      "/pipeline",
    );
    expect(await result(redis(), "SCRIPT", "EXISTS", ...scripts.slice(0, 2).map(sha1))).toEqual([0, 1]);
  });

  test("with keyLocking off, the flag is refused as stock Redis refuses it", async () => {
    const stock = await ownRedis({ keyLocking: false });
    expect(await refusal(stock, "EVAL", flagged, 0)).toMatch(/Unexpected flag in script shebang|near '#'/);
    expect(await result(stock, "EVAL", "return 7", 0)).toBe(7);
  });

  test("with time off, TIME is refused inside scripts too, and the rest works", async () => {
    const timeless = await ownRedis({ time: false });
    const script = `${KEY_LOCKING}return {redis.pcall("time").err, redis.call("INCRBY", "n", 0), redis.sha1hex("")}`;
    const expected = ["ERR TIME is not available on this server", 0, sha1("")];
    expect(await refusal(timeless, "TIME")).toBe(expected[0]);
    expect(await refusal(timeless, "EVAL", "return redis.call('TIME')", 0)).toMatch(/TIME is not available/);
    expect(await result(timeless, "EVAL", script, 0)).toEqual(expected);
    expect(await result(timeless, "EVALSHA", sha1(script), 0)).toEqual(expected);
    expect(await result(redis(), "EVAL", "return #redis.call('TIME')", 0)).toBe(2);
  });
});
