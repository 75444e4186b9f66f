import { expect, test } from "vitest";
import { IntList } from "../../src/idempotency/fingerprint/int-list.ts";

const itemsOf = (list) => Array.from({ length: list.length }, (_, index) => list.get(index));

test.each([0, 1, 16_383, 16_384, 16_385, 32_768, 40_000])(
  "a list that is cut to %i items keeps those, and grows again across its pages",
  (kept) => {
    const list = new IntList();
    for (let index = 0; index < 40_000; index++) list.push(index);
    list.length = kept;
    while (list.length < 70_000) list.push(2 ** 31 - 1 - list.length);
    expect(itemsOf(list)).toEqual(
      Array.from({ length: 70_000 }, (_, index) => (index < kept ? index : 2 ** 31 - 1 - index)),
    );
  },
);
