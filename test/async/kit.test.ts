/** The portable cases can be trusted only as far as their `equal` can fail. */
import { expect, it } from "vitest";
import { equal } from "./portable/kit.ts";

const coded = (code) => Object.assign(new Error("a"), { code });

it.each([
  ["errors by message", () => new Error("a"), new Error("b")],
  ["errors by name", () => new Error("a"), new TypeError("a")],
  ["errors by code", () => coded("timeout"), coded("gave-up")],
  [
    "errors by cause",
    () => new Error("a", { cause: new Error("b") }),
    new Error("a", { cause: new Error("c") }),
  ],
  ["aggregate errors by member", () => new AggregateError([1]), new AggregateError([2])],
  ["DOMExceptions by name", () => new DOMException("a", "AbortError"), new DOMException("a", "TimeoutError")],
  ["an error from an object", () => new Error("a"), {}],
  ["maps by key", () => new Map([["a", 1]]), new Map([["b", 1]])],
  ["maps by value", () => new Map([["a", new Error("a")]]), new Map([["a", new Error("b")]])],
  ["sets by member", () => new Set([1]), new Set([2])],
  ["a set from a map", () => new Set(), new Map()],
  ["a set from a list", () => new Set([1]), [1]],
  ["dates by time", () => new Date(0), new Date(1)],
  ["a date from its text", () => new Date(0), new Date(0).toJSON()],
  ["an invalid date from null", () => new Date(Number.NaN), null],
  ["dates inside a map", () => new Map([["a", new Date(0)]]), new Map([["a", new Date(0).toJSON()]])],
  ["regular expressions by source", () => /a/, /b/],
  ["Infinity from null", () => Infinity, null],
])("equal tells apart %s", (_name, make, other) => {
  expect(() => equal([make()], [make()])).not.toThrow();
  expect(() => equal([make()], [other])).toThrow("expected");
});
