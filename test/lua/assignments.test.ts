/**
 * Upstash very probably runs scripts on gopher-lua, which can assign one target of a multiple assignment before
 * it has computed the next value. Redis does not, so only a reading of the source can catch this.
 */
import { readdirSync, readFileSync } from "node:fs";
import { transformSync } from "esbuild";
import { expect, test } from "vitest";
import { parseAst } from "vitest/node";
import { guarded } from "../support/app.ts";
import { onBothStores } from "../support/stores.ts";
import { idle, skip, useFakeTime } from "../support/time.ts";
import { selfReadingAssignments } from "./assignments.ts";

const SOURCES = new URL("../../src/", import.meta.url);
const LOOKS_LIKE_LUA = /redis\.p?call|\b(?:KEYS|ARGV)\[|^\s*(?:local|function) /m;

/** Yields every string and template in a syntax tree, with a name in place of each `${...}`. */
function* stringsIn(node) {
  if (typeof node !== "object" || node === null) return;
  if (node.type === "TemplateLiteral") yield node.quasis.map(({ value }) => value.cooked).join(" INSERTED ");
  if (node.type === "Literal" && typeof node.value === "string") yield node.value;
  for (const child of Object.values(node)) yield* stringsIn(child);
}

function luaIn(file) {
  const source = readFileSync(new URL(file, SOURCES), "utf8");
  if (!LOOKS_LIKE_LUA.test(source.replaceAll("`", "\n"))) return [];
  const tree = parseAst(transformSync(source, { loader: "ts" }).code);
  return [...stringsIn(tree)].filter((text) => LOOKS_LIKE_LUA.test(text));
}

test("no multiple assignment in a script reads a variable that it also assigns", () => {
  const files = readdirSync(SOURCES, { recursive: true }).filter((file) => file.endsWith(".ts"));
  const scripts = files.flatMap((file) => luaIn(file).map((lua) => ({ file, lua })));
  expect(scripts.length).toBeGreaterThan(15);
  const found = scripts.flatMap(({ file, lua }) =>
    selfReadingAssignments(lua).map((text) => `${file}: ${text}`),
  );
  expect(found).toEqual([]);
});

test.for([
  "a, b = b, a",
  "if x then count, cost = math.max(0, count - cost), 0 end",
  "job.state, job.attempts = 'running',\n job.attempts + 1",
  "job.a, job.b = 1, format(job)",
  "index, list[index] = 1, 2",
  "pcall(function() a, b = 1, not a end)",
])("the scan reports %j", (lua) => expect(selfReadingAssignments(lua)).toHaveLength(1));

test.for([
  "a = a + 1",
  "a, b = 1, 2\nprint(a)",
  "a, b = 'a', f(c) -- b",
  "local a, b = f(a)",
  "job.a, job.b = job.c, 1",
  "t = { a, b = a }",
])("the scan allows %j", (lua) => expect(selfReadingAssignments(lua)).toEqual([]));

// On gopher-lua, such an assignment in the refund script once let all 40 of these failures through.
onBothStores((newStore) => {
  useFakeTime();

  test("successes among failed logins do not give back the failures", async () => {
    const rateLimit = { limit: 5, window: "1h", countIf: ({ status }) => status === 401 };
    const api = guarded({ store: newStore(), rateLimit }, (c) =>
      c.body(null, c.req.query("good") ? 200 : 401),
    );
    const login = async (path) => {
      skip(61_000);
      return (await api.get({ path })).status;
    };
    let admitted = 0;
    for (let failure = 1; failure <= 40; failure++) {
      if ((await login("/login")) === 401) admitted++;
      if (failure % 4 === 0) await login("/login?good=1");
      await idle();
    }
    expect(admitted).toBe(5);
  });
});
