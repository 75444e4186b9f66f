const MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec";
const DAY = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)";
const LONG_DAY = "(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day";
const MONTH = "(?<month>[A-Z][a-z]{2})";
const TIME = "(?<time>(?:[01]\\d|2[0-3]):[0-5]\\d:(?:[0-5]\\d|60))";

/** RFC 9110's three forms: IMF-fixdate, RFC 850 and asctime. */
const DATE_FORMS = [
  `^${DAY}, (?<day>\\d\\d) ${MONTH} (?<year>\\d{4}) ${TIME} GMT$`,
  `^${LONG_DAY}, (?<day>\\d\\d)-${MONTH}-(?<year>\\d\\d) ${TIME} GMT$`,
  `^${DAY} ${MONTH} (?<day>[ \\d]\\d) ${TIME} (?<year>\\d{4})$`,
];

/** Returns epoch milliseconds, or `undefined` if `text` is not an HTTP date. `nowMs` places a two-digit year. */
export function parseHttpDate(text: string, nowMs: number): number | undefined {
  const parts = DATE_FORMS.map((form) => new RegExp(form).exec(text)?.groups).find(Boolean);
  if (!parts) return undefined;
  const { day, month, year, time } = parts as Record<"day" | "month" | "year" | "time", string>;
  // Two digits mean the latest such year that is at most 50 years away.
  const horizon = new Date(nowMs).getUTCFullYear() + 50;
  const fullYear = year.length === 2 ? horizon - ((horizon - Number(year)) % 100) : Number(year);
  const midnight = new Date(0);
  midnight.setUTCFullYear(fullYear, MONTHS.indexOf(month) / 3, Number(day));
  if (!MONTHS.includes(month) || midnight.getUTCDate() !== Number(day)) return undefined;
  return (
    midnight.getTime() + time.split(":").reduce((seconds, part) => seconds * 60 + Number(part), 0) * 1000
  );
}

/**
 * Returns the milliseconds that a Retry-After value asks for, 0 for a date that has passed, or `undefined` if the
 * value is neither digits nor an HTTP date. `Date.parse` would accept `1.5`, and read asctime as local time.
 *
 * @example
 * ```ts
 * import { parseRetryAfter } from "edgeward";
 *
 * parseRetryAfter("120"); // 120000
 * parseRetryAfter("soon"); // undefined
 * ```
 */
export function parseRetryAfter(
  text: string | null | undefined,
  nowMs: number = Date.now(),
): number | undefined {
  const value = typeof text === "string" ? text.trim() : "";
  if (/^\d+$/.test(value)) return Math.min(Number(value) * 1000, Number.MAX_SAFE_INTEGER);
  const dateMs = parseHttpDate(value, nowMs);
  return dateMs === undefined ? undefined : Math.max(0, dateMs - nowMs);
}
