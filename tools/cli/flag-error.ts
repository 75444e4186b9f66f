import { withoutPassword } from "../../src/support/options.ts";

/** The first sentence of an error from `parseArgs`. It quotes what was typed, which may be a URL with a password. */
export function describeFlagError(message: string): string {
  return withoutPassword(message).split(/\.\s/)[0] ?? "";
}
