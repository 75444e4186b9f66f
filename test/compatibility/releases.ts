/**
 * The commits that were released, oldest first. The working tree has to run beside each of them, and the benchmark
 * compares it with the last. A new release adds a line here and a folder in `programs`. Neither is ever removed, and
 * a program is never edited to make it compile.
 */
export const RELEASES = [
  // Version 0.1.0 writes format 1.
  { version: "0.1.0", commit: "e16fd7ee0303b1258e2da1bcf34141459f5a97b2" },
];
