/** Compiles only where every case has been handled, so a new member of a union is an error. */
export function unreachable(value: never): never {
  throw new Error(`unexpected ${JSON.stringify(value)}`);
}
