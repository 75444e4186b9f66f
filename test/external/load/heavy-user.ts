/** One user who keeps 32 connections busy, until it is stopped or for 30 s. It prints each outcome. */
import { Agent } from "node:http";
import { keyed, send } from "./client.ts";

const CONNECTIONS = 32;
const MAX_REQUESTS = 20_000;
const [url, kind] = process.argv.slice(2);
const agent = new Agent({ keepAlive: true });
/** One byte short of 10 MiB, in the shape that costs the most to fingerprint. */
const LARGE_BODY = Buffer.from(`[${"1,".repeat(5 * 1024 * 1024 - 2)}1]`);
let requests = 0;

const sendOne = {
  uploads: () =>
    send(`${url}/api/orders`, { agent, headers: keyed("heavy", `${requests}`), body: LARGE_BODY }),
  replays: () => send(`${url}/api/export`, { agent, headers: keyed("heavy", "export"), body: "{}" }),
}[kind];

setTimeout(() => process.exit(), 30_000).unref();
if (kind === "replays") await sendOne();
console.log("Started");
await Promise.all(
  Array.from({ length: CONNECTIONS }, async () => {
    while (++requests <= MAX_REQUESTS) console.log(`outcome ${await sendOne()}`);
  }),
);
