import { memoryStore } from "edgeward";
import { expect, it } from "vitest";
import { guarded } from "../support/app.ts";

const rateLimit = { name: "api", algorithm: "bucket", limit: 5, burst: 20, window: "1h" };

/** One field of each response, for as many requests as the bucket holds. */
async function fieldWhileDraining(headers, name) {
  const api = guarded({ store: memoryStore({ now: () => 0 }), rateLimit, headers });
  const values = [];
  for (let count = 0; count < 20; count++) values.push((await api.get()).headers.get(name));
  return values;
}

it.each([
  ["draft-6", "ratelimit"],
  ["legacy", "x-ratelimit"],
])("%s never shows more remaining than its limit, and still counts down to 0", async (dialect, prefix) => {
  expect(await fieldWhileDraining(dialect, `${prefix}-limit`)).toEqual(Array(20).fill("5"));
  expect((await fieldWhileDraining(dialect, `${prefix}-remaining`)).join("")).toBe("55555555555555543210");
});

it.each([
  ["draft-8", '"api";r=19;t=720'],
  ["draft-12", '"api";a=19;w=720'],
])("%s shows all that a bucket holds", async (dialect, expected) => {
  expect((await fieldWhileDraining(dialect, "ratelimit"))[0]).toBe(expected);
});
