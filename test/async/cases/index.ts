// A bundler would drop plain imports, since the package declares that it has no side effects.
await import("./waits.ts");
await import("./retry.ts");
await import("./pools.ts");
await import("./iteration.ts");
await import("./calls.ts");

export { default } from "../portable/worker.ts";
