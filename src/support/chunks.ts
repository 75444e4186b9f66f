import type { Chunk } from "./bytes.ts";
import { nextTurn } from "./runtime.ts";

const READS_PER_TURN = 256;

export type ChunkResult = ReadableStreamReadResult<Chunk>;

/**
 * Returns a function that reads the next chunk, and now and then gives the event loop a turn first. A chunk that has
 * already arrived is read without one, so a body of one-byte chunks would hold up every other request for seconds.
 */
export function pacedReads(reader: ReadableStreamDefaultReader<Chunk>): () => Promise<ChunkResult> {
  let reads = 0;
  const read = (): Promise<ChunkResult> => reader.read();
  return () => (++reads % READS_PER_TURN ? read() : new Promise<void>(nextTurn).then(read));
}
