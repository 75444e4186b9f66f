import type { CallScope } from "../stores/call-scope.ts";
import { encodeUtf8 } from "../support/bytes.ts";
import { type DeadRecord, type JobStore, REPLY_CUTOFF_BYTES } from "./store.ts";

/** Returns the size by which a dead job counts towards `REPLY_CUTOFF_BYTES`. */
export function deadRecordBytes({ payload, error }: DeadRecord): number {
  return encodeUtf8(payload).length + encodeUtf8(error).length;
}

/** Reads one page of the dead list. A store bounds each reply, so a page of large jobs takes several calls. */
export async function readDeadPage(
  store: JobStore,
  queue: string,
  page: { offset: number; limit: number },
  scope: CallScope,
): Promise<DeadRecord[]> {
  // A job that dies between two calls moves the others down the list, so one can be returned twice.
  const recordsById = new Map<string, DeadRecord>();
  let { offset } = page;
  while (recordsById.size < page.limit) {
    const records = await store.listDead(queue, offset, page.limit - recordsById.size, scope);
    let replyBytes = 0;
    for (const record of records) {
      recordsById.set(record.id, record);
      replyBytes += deadRecordBytes(record);
    }
    if (replyBytes < REPLY_CUTOFF_BYTES) break;
    offset += records.length;
  }
  return [...recordsById.values()];
}
