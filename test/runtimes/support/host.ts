/** The program that `launch` runs on Node and Deno: it serves the module that its argument names. */
import process from "node:process";
import { pathToFileURL } from "node:url";

const adapter = "Deno" in globalThis ? "deno" : "node";
const { serve } = await import(`../../../adapters/${adapter}/index.ts`);
const { default: createApp } = await import(pathToFileURL(process.argv[2]).href);
const options = JSON.parse(process.env.SERVE_OPTIONS ?? "{}");
const server = await serve(createApp(process.env), { port: 0, ...options });

process.stdin.on("data", () => server.close().then(() => process.exit(0)));
// The test's process has gone.
process.stdin.on("end", () => process.exit(1));
console.log(server.url);
