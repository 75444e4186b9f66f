/** Ten times the input may take at most this many times the work. Linear work takes 10, and quadratic 100. */
export const MAX_GROWTH = 20;

export const choose = (random, list) => list[Math.floor(random() * list.length)];

/**
 * Repeats a random stretch of a valid input, and often spoils its end, since it is a late failure that makes a
 * parser go back. Returns a function from the number of repeats to the text.
 */
export function pump(random, pieces) {
  const start = Math.floor(random() * pieces.length);
  const end = start + choose(random, [1, 1, 1, 2, 3, 4, 8, pieces.length]);
  const head = pieces.slice(0, start).join("");
  const stretch = pieces.slice(start, end).join("");
  const rest = pieces.slice(end).join("");
  const junk = choose(random, ["\n", "\0", "!", " ", "@", "x"]);
  const tail = choose(random, [rest, rest, "", junk, rest + junk]);
  const grow = (repeats) => head + stretch.repeat(repeats) + tail;
  return Object.assign(grow, { stretch, label: JSON.stringify([head, stretch, tail]) });
}
