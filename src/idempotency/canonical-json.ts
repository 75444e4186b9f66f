/**
 * One spelling for each JSON value: keys sorted, no spacing, escapes and numbers normalised.
 * It works on the text, because parsing would round long numbers and drop repeated keys.
 */

const MAX_DEPTH = 64;

/** `1.50`, `15e-1` and `1.5` are one number. No digit is ever dropped but a leading or trailing zero. */
function canonicalNumber(literal: string): string {
  const parts = /^(-?)(\d+)\.?(\d*)(?:e([-+]?\d{1,9}))?$/i.exec(literal);
  if (!parts) return literal;
  const [, sign, whole, fraction = "", exponent = 0] = parts;
  const digits = whole + fraction;
  let end = digits.length;
  while (digits[end - 1] === "0") end--;
  const significant = digits.slice(0, end).replace(/^0+/, "");
  return significant
    ? `${sign}${significant}e${Number(exponent) - fraction.length + digits.length - end}`
    : `${sign}0`;
}

/** Sorts by name. The sort is stable, so repeated names keep their order. */
export function byName([a]: readonly string[], [b]: readonly string[]): number {
  return a === b ? 0 : (a as string) < (b as string) ? -1 : 1;
}

/** Gives nothing for text that is not JSON, or that nests more than 64 deep. */
export function canonicalJson(text: string): string | undefined {
  // The text is known to be valid by the time it is scanned, so commas and colons are as good as spaces.
  const tokens = /[[\]{}"]|[\w.+-]+/g;
  const nextToken = (): string => (tokens.exec(text) as RegExpExecArray)[0];

  function readString(): string {
    const start = tokens.lastIndex - 1;
    let end = start + 1;
    let hasEscapes = false;
    for (let code = text.charCodeAt(end); code !== 34; code = text.charCodeAt(++end)) {
      if (code !== 92) continue;
      hasEscapes = true;
      end++;
    }
    tokens.lastIndex = end + 1;
    const literal = text.slice(start, end + 1);
    return hasEscapes ? JSON.stringify(JSON.parse(literal)) : literal;
  }

  function readValue(token: string, depth: number): string {
    if (token === '"') return readString();
    if (token !== "[" && token !== "{") return canonicalNumber(token);
    if (depth === MAX_DEPTH) throw new RangeError();
    // Appending, unlike joining, does not copy a nested value again at each level.
    let canonical = token;
    if (token === "[") {
      for (let item = nextToken(); item !== "]"; item = nextToken())
        canonical += `${readValue(item, depth + 1)},`;
      return `${canonical}]`;
    }
    const members: string[][] = [];
    while (nextToken() !== "}") members.push([readString(), readValue(nextToken(), depth + 1)]);
    for (const [name, value] of members.sort(byName)) canonical += `${name}:${value},`;
    return `${canonical}}`;
  }

  try {
    JSON.parse(text);
    return readValue(nextToken(), 0);
  } catch {
    return undefined;
  }
}
