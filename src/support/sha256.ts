/**
 * SHA-256 (FIPS 180-4) for runtimes whose only hash is asynchronous, Workers above all: `downstreamKey` has
 * to answer at once. It is written out because a library's does not fit the size budget.
 */
import { type Bytes, toHex } from "./bytes.ts";

let constants: { initial: Int32Array; rounds: Int32Array } | undefined;

/** The standard's constants are the fractional parts of the roots of the first primes. */
function deriveConstants(): NonNullable<typeof constants> {
  const primes: number[] = [];
  for (let candidate = 2; primes.length < 64; candidate++) {
    if (primes.every((prime) => candidate % prime)) primes.push(candidate);
  }
  const fractions = (root: (value: number) => number): Int32Array =>
    Int32Array.from(primes, (prime) => (root(prime) % 1) * 2 ** 32);
  return { initial: fractions(Math.sqrt).slice(0, 8), rounds: fractions(Math.cbrt) };
}

const rotate = (word: number, bits: number): number => (word >>> bits) | (word << (32 - bits));

export function sha256(bytes: Bytes): string {
  constants ??= deriveConstants();
  const padded = new Uint8Array((bytes.length + 72) & ~63);
  const view = new DataView(padded.buffer);
  padded.set(bytes);
  padded[bytes.length] = 0x80;
  view.setBigUint64(padded.length - 8, BigInt(bytes.length * 8));

  const hash = constants.initial.slice();
  const schedule = new Int32Array(64);
  const at = (words: Int32Array, index: number): number => words[index] as number;
  for (let block = 0; block < padded.length; block += 64) {
    let [a = 0, b = 0, c = 0, d = 0, e = 0, f = 0, g = 0, h = 0] = hash;
    for (let round = 0; round < 64; round++) {
      if (round < 16) {
        schedule[round] = view.getInt32(block + round * 4);
      } else {
        const early = at(schedule, round - 15);
        const late = at(schedule, round - 2);
        schedule[round] =
          at(schedule, round - 16) +
          at(schedule, round - 7) +
          (rotate(early, 7) ^ rotate(early, 18) ^ (early >>> 3)) +
          (rotate(late, 17) ^ rotate(late, 19) ^ (late >>> 10));
      }
      const mixed =
        h +
        (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) +
        ((e & f) ^ (~e & g)) +
        at(constants.rounds, round) +
        at(schedule, round);
      const majority = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      [a, b, c, d, e, f, g, h] = [(mixed + majority) | 0, a, b, c, (d + mixed) | 0, e, f, g];
    }
    [a, b, c, d, e, f, g, h].forEach((word, index) => {
      hash[index] = at(hash, index) + word;
    });
  }
  hash.forEach((word, index) => {
    view.setInt32(index * 4, word);
  });
  return toHex(padded.buffer.slice(0, 32));
}
