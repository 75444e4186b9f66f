/** Reads an action's arguments. Whatever would have no effect is refused. */
import { parseArgs } from "node:util";
import { describeFlagError } from "../flag-error.ts";
import { misuse } from "./exit.ts";

export type FlagKinds = Readonly<Record<string, "text" | "texts" | "switch">>;

interface ValueOfKind {
  text: string;
  texts: string[];
  switch: true;
}

export type Flags<Kinds extends FlagKinds> = { [Name in keyof Kinds]?: ValueOfKind[Kinds[Name]] };

export const COMMON_FLAGS = {
  url: "text",
  token: "text",
  prefix: "text",
  "key-prefix": "text",
  json: "switch",
  help: "switch",
} as const;

export const COMMON_HELP = `  --json                 Print one JSON array
  --url <url>            A REST URL, or a redis:// or rediss:// one, which may be any node of a Cluster
                         (default: $UPSTASH_REDIS_REST_URL, or else $REDIS_URL)
  --token <text>         The REST token (default: $UPSTASH_REDIS_REST_TOKEN)
  --prefix <text>        The prefix that your store uses (default: edgeward)
  --key-prefix <text>    The keyPrefix of your Redis client, if it has one. Do not put it in --prefix
  -h, --help             Show this text`;

export interface Invocation<Kinds extends FlagKinds> {
  flags: Flags<Kinds> & Flags<typeof COMMON_FLAGS>;
  operands: string[];
}

function parse(args: string[], kinds: FlagKinds): { values: object; positionals: string[] } {
  // Every flag is read as a list, since parseArgs would otherwise keep the last of two without a word.
  const options = Object.entries(kinds).map(([name, kind]) => [
    name,
    {
      type: kind === "switch" ? "boolean" : "string",
      multiple: true,
      ...(name === "help" && { short: "h" }),
    },
  ]);
  try {
    return parseArgs({ args, options: Object.fromEntries(options), allowPositionals: true });
  } catch (error) {
    const cause = describeFlagError((error as Error).message);
    const hint = cause.endsWith("ambiguous")
      ? ". Write a value that starts with a dash as --flag=-value"
      : "";
    return misuse(cause + hint);
  }
}

export function readArguments<Kinds extends FlagKinds>(args: string[], own: Kinds): Invocation<Kinds> {
  const kinds: FlagKinds = { ...own, ...COMMON_FLAGS };
  const { values, positionals } = parse(args, kinds);
  const flags = Object.entries(values).map(([name, given]: [string, unknown[]]) => {
    // This is what a shell makes of a variable that is not set.
    if (given.includes("")) misuse(`--${name} is empty`);
    if (kinds[name] === "texts") return [name, given];
    if (given.length > 1) misuse(`--${name} is given ${given.length} times, and takes effect only once`);
    return [name, given[0]];
  });
  return { flags: Object.fromEntries(flags), operands: positionals };
}

/** Those of `names` that were given, as they are typed. */
export function givenFlags<Given extends object>(
  flags: Given,
  names: readonly (keyof Given & string)[],
): string[] {
  return names.filter((name) => flags[name] !== undefined).map((name) => `--${name}`);
}

export function atMostOne<Given extends object>(
  flags: Given,
  names: readonly (keyof Given & string)[],
): void {
  const given = givenFlags(flags, names);
  if (given.length > 1) misuse(`${given.join(" and ")} cannot be given together`);
}
