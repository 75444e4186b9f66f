/** What a portable case is written with, since vitest does not run on Deno or workerd. */
import { onPortableTime } from "../../support/portable-time.ts";

export { elapsed, START } from "../../support/portable-time.ts";

export const cases = new Map();

/** Declares a case that runs on fake time. */
export function test(name, body) {
  test.onRealTime(name, () => onPortableTime(async () => body()));
}

test.onRealTime = (name, body) => {
  if (cases.has(name)) throw new Error(`two cases are named "${name}"`);
  cases.set(name, body);
};

/** Spells out the values that JSON would write as `{}`, `null` or text, or leave out, so that different ones differ. */
function spellOut(key, part) {
  // JSON has already turned a date into text, so look at the original.
  if (this[key] instanceof Date) return { "<Date>": part };
  if (part instanceof RegExp) return { "<RegExp>": `${part}` };
  if (part === undefined || (typeof part === "number" && !Number.isFinite(part))) return `<${part}>`;
  if (part instanceof Map) return { "<Map>": [...part] };
  if (part instanceof Set) return { "<Set>": [...part] };
  if (part instanceof Error)
    return { "<Error>": [part.name, part.message, part.cause, part.errors, { ...part }] };
  return part;
}

const show = (value) => JSON.stringify(value, spellOut);

export function equal(actual, expected) {
  if (show(actual) !== show(expected)) throw new Error(`expected ${show(expected)}, got ${show(actual)}`);
}

export function same(actual, expected) {
  if (actual !== expected) throw new Error(`expected ${expected} itself, got ${actual}`);
}

/** Gives what a promise rejects with, or a function throws. */
export async function failure(work) {
  try {
    await (typeof work === "function" ? work() : work);
  } catch (error) {
    return error;
  }
  throw new Error("expected a failure");
}

export async function refuses(work, pattern) {
  const { code, message } = await failure(work);
  equal([code, pattern.test(message) || message], ["invalid-option", true]);
}

export const never = () => new Promise(() => {});
export const after = (ms, value?) => new Promise((resolve) => setTimeout(() => resolve(value), ms));
export const range = (length) => Array.from({ length }, (_, index) => index);
export const fail = (error) => () => Promise.reject(error);

export function abortAfter(ms) {
  const controller = new AbortController();
  setTimeout(() => controller.abort(new Error("stop")), ms);
  return controller.signal;
}

/** A signal that never aborts, and the set of its listeners. */
export function watchedSignal() {
  const { signal } = new AbortController();
  const listeners = new Set();
  signal.addEventListener = (_, listener) => void listeners.add(listener);
  signal.removeEventListener = (_, listener) => void listeners.delete(listener);
  return { signal, listeners };
}

export async function runCases() {
  const results = {};
  const strays = [];
  const note = (event) => {
    event.preventDefault?.();
    strays.push(event.reason ?? event);
  };
  if (globalThis.addEventListener) globalThis.addEventListener("unhandledrejection", note);
  else process.on("unhandledRejection", note);
  for (const [name, body] of cases) {
    try {
      await body();
      if (strays.length > 0) throw new Error(`unhandled rejection: ${strays.splice(0)[0]}`);
      results[name] = "passed";
    } catch (error) {
      results[name] = `${error?.stack ?? error}`;
    }
  }
  return results;
}
