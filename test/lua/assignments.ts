/** Finds the multiple assignments in Lua source that read a variable which they also assign. */

const TOKEN =
  /--.*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*|\d[\w.]*|[=~<>]=|\.{2,3}|\S/g;
const OPENERS = new Set(["(", "[", "{", "function", "do", "if", "repeat"]);
const CLOSERS = new Set([")", "]", "}", "end", "until"]);
/** After a complete value, only these continue a list of expressions. */
const CONTINUES = /^(?:[-+*/%^<>,.:([{]|[=~<>]=|\.\.|and|or)$/;
const NEEDS_OPERAND = /^(?:[-+*/%^<>,.:#]|[=~<>]=|\.\.|and|or|not)$/;

const isName = (token) => /^[A-Za-z_]/.test(token);
const overlap = (a, b) => a === b || a.startsWith(`${b}.`) || b.startsWith(`${a}.`);

/** Reads backwards from the `=` at `end`. A target such as `list[index]` counts as `list`, and reads `index`. */
function readTargets(tokens, end) {
  const [targets, reads] = [[], []];
  let depth = 0;
  for (let at = end - 1; at >= 0; at--) {
    const token = tokens[at];
    if (token === "]") depth++;
    else if (token === "[") depth--;
    else if (depth > 0) reads.push(token);
    else if (isName(token) && tokens[at - 1] !== ".") {
      targets.push(token);
      if (tokens[at - 1] !== ",") return { targets, reads, start: at };
    }
  }
  return { targets, reads, start: 0 };
}

/** Returns the index just past the list of expressions that begins at `start`. */
function endOfValues(tokens, start) {
  let depth = 0;
  let at = start;
  for (; at < tokens.length; at++) {
    const isComplete = at > start && depth === 0 && !NEEDS_OPERAND.test(tokens[at - 1]);
    if (isComplete && !CONTINUES.test(tokens[at])) break;
    if (OPENERS.has(tokens[at])) depth++;
    if (CLOSERS.has(tokens[at])) depth--;
  }
  return at;
}

export function selfReadingAssignments(source) {
  const tokens = (source.match(TOKEN) ?? []).filter((token) => !token.startsWith("--"));
  const enclosing = [];
  const found = [];
  for (const [at, token] of tokens.entries()) {
    if (OPENERS.has(token)) enclosing.push(token);
    if (CLOSERS.has(token)) enclosing.pop();
    if (token !== "=" || enclosing.at(-1) === "{") continue;
    const { targets, reads, start } = readTargets(tokens, at);
    // A `local` statement makes new variables, which its own values cannot read.
    if (targets.length < 2 || tokens[start - 1] === "local") continue;
    const end = endOfValues(tokens, at + 1);
    reads.push(...tokens.slice(at + 1, end));
    if (reads.some((read) => targets.some((target) => overlap(read, target))))
      found.push(tokens.slice(start, end).join(" "));
  }
  return found;
}
