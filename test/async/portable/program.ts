/** Runs the cases of the module that its argument names, on Node or Deno, and prints their results. */
import process from "node:process";
import { pathToFileURL } from "node:url";
import { runCases } from "./kit.ts";

await import(pathToFileURL(process.argv[2]).href);
console.log(`RESULTS ${JSON.stringify(await runCases())}`);
