/** `edgeward doctor`: checks that a database can do what the guard will ask of it. */
import { parseArgs } from "node:util";
import { diagnose } from "./diagnosis.ts";

const HELP = `Usage: edgeward doctor [options]

Checks a database: credentials, latency, scripts, TIME, key locking, Lua and eviction.
It writes two keys under the prefix, and deletes them.

  --url <url>      The REST URL (default: $UPSTASH_REDIS_REST_URL)
  --token <text>   The REST token (default: $UPSTASH_REDIS_REST_TOKEN)
  --prefix <text>  The prefix that your store uses (default: edgeward)
  -h, --help       Show this text

The exit code is 1 if a check fails, and 0 if there are only warnings.`;

export async function run(args: string[]): Promise<number> {
  const { values } = parseArgs({
    args,
    options: {
      url: { type: "string" },
      token: { type: "string" },
      prefix: { type: "string" },
      help: { type: "boolean", short: "h" },
    },
  });
  if (values.help) {
    console.log(HELP);
    return 0;
  }
  const {
    url = process.env.UPSTASH_REDIS_REST_URL,
    token = process.env.UPSTASH_REDIS_REST_TOKEN,
    prefix,
  } = values;
  let hasFailed = false;
  for await (const { level, check, found, fix } of diagnose({ url, token, prefix })) {
    console.log(`${level.padEnd(6)}${check.padEnd(13)}${found}`);
    if (fix) console.log(`${"".padEnd(19)}${fix}`);
    hasFailed ||= level === "FAIL";
  }
  return hasFailed ? 1 : 0;
}
