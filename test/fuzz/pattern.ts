/**
 * A plain backtracking matcher that counts its steps, which the engine's own cannot do. It knows the structure
 * of a pattern, and asks the engine only whether one character fits. Syntax that it does not know is an error.
 */

const ATOM = /\[(?:\\.|[^\]\\])*\]|\\(?:u[\dA-Fa-f]{4}|x[\dA-Fa-f]{2}|[^1-9kpPc])|[^\\()|*+?]/sy;
const GROUP = /\((?:\?(?:[:=!]|<\w+>)|(?!\?))/y;
const QUANTIFIER = /(?:([*+?])|\{(\d+)(,?)(\d*)\})(\??)/y;
const BOUNDS = { "*": [0, Infinity], "+": [1, Infinity], "?": [0, 1] };

/** Returns the tree of a pattern: a choice among sequences of characters, anchors, groups and repeats. */
export function parsePattern({ source, flags }) {
  const atomFlags = flags.replace(/[gyd]/g, "");
  let position = 0;

  function read(token) {
    token.lastIndex = position;
    const match = token.exec(source);
    if (match) position = token.lastIndex;
    return match;
  }

  function readAtom() {
    const [opener] = read(GROUP) ?? [];
    if (opener) {
      const body = readChoice();
      position++;
      return ["(?=", "(?!"].includes(opener) ? { kind: "lookahead", body, wanted: opener === "(?=" } : body;
    }
    const [text] = read(ATOM) ?? [];
    if (!text)
      throw new Error(`The step counter cannot read /${source}/ at ${position}. Teach it that syntax.`);
    const kind = ["^", "$", "\\b", "\\B"].includes(text) ? "anchor" : "character";
    return { kind, pattern: new RegExp(text, `${atomFlags}y`) };
  }

  function readRepeat() {
    const body = readAtom();
    const [quantifier, sign, least, comma, most, lazy] = read(QUANTIFIER) ?? [];
    if (!quantifier) return body;
    const [min, max] = BOUNDS[sign] ?? [Number(least), Number(comma ? most || Infinity : least)];
    return { kind: "repeat", body, min, max, isLazy: lazy === "?" };
  }

  function readChoice() {
    const branches = [[]];
    while (position < source.length && source[position] !== ")") {
      if (read(/\|/y)) branches.push([]);
      else branches.at(-1).push(readRepeat());
    }
    return { kind: "choice", branches };
  }

  return readChoice();
}

export function fits({ pattern }, text, position) {
  pattern.lastIndex = position;
  return pattern.test(text);
}

/** Finds every match, as `split` or a global `replace` would. It gives up after `maxSteps`. */
export function countSteps(tree, text, maxSteps = Infinity) {
  let steps = 0;

  /** Calls `next` with each position at which the node can end, until that returns true. */
  function match(node, position, next) {
    if (++steps > maxSteps) return true;
    switch (node.kind) {
      case "character":
        return fits(node, text, position) && next(position + 1);
      case "anchor":
        return fits(node, text, position) && next(position);
      case "lookahead":
        return match(node.body, position, () => true) === node.wanted && next(position);
      case "choice":
        return node.branches.some((branch) => matchSequence(branch, 0, position, next));
      default:
        return matchRepeat(node, 0, position, next);
    }
  }

  function matchSequence(nodes, index, position, next) {
    if (index === nodes.length) return next(position);
    return match(nodes[index], position, (end) => matchSequence(nodes, index + 1, end, next));
  }

  function matchRepeat(node, count, position, next) {
    const mayStop = count >= node.min;
    if (node.isLazy && mayStop && next(position)) return true;
    const again = (end) => (end > position || !mayStop) && matchRepeat(node, count + 1, end, next);
    if (count < node.max && match(node.body, position, again)) return true;
    return !node.isLazy && mayStop && next(position);
  }

  const matches = [];
  for (let start = 0; start <= text.length && steps <= maxSteps; ) {
    let end = start;
    match(tree, start, (position) => {
      end = position;
      return matches.push(text.slice(start, end)) > 0;
    });
    start = Math.max(end, start + 1);
  }
  return { steps, matches };
}
