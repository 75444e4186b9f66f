/**
 * One spelling for a query or a form: the JSON of its `[name, value]` pairs, decoded and sorted by name. Each
 * byte counts as a character, because `URLSearchParams` turns every invalid sequence into the same one.
 */
import {
  AMPERSAND,
  END,
  EQUALS,
  joinSurrogates,
  PERCENT,
  PLUS,
  readHex,
  SPACE,
  type Units,
  unitAt,
} from "./characters.ts";
import type { HashWriter } from "./hash-writer.ts";
import { IntList } from "./int-list.ts";
import type { Meter, Steps } from "./pace.ts";
import { type NameByte, sortByName } from "./sort.ts";

const UNITS_PER_CHARACTER = 6;

/** Reads the characters of a field, and undoes its percent-encoding. */
class FieldReader {
  position = 0;
  readonly #text: Units;

  constructor(text: Units) {
    this.#text = text;
  }

  get atFieldEnd(): boolean {
    return this.position >= this.#text.length || this.#text[this.position] === AMPERSAND;
  }

  get atNameEnd(): boolean {
    return this.atFieldEnd || this.#text[this.position] === EQUALS;
  }

  readUnit(): number {
    const unit = unitAt(this.#text, this.position++);
    if (unit === PLUS) return SPACE;
    const escaped = unit === PERCENT ? readHex(this.#text, this.position, 2) : undefined;
    if (escaped === undefined) return unit;
    this.position += 2;
    return escaped;
  }

  readCodePoint(): number {
    const unit = this.readUnit();
    const pair = unit > 0xff ? joinSurrogates(unit, unitAt(this.#text, this.position)) : undefined;
    if (pair === undefined) return unit;
    this.position++;
    return pair;
  }
}

/** Returns where each field starts, in the order of the fields' names. */
function* sortFields(text: Units, meter: Meter): Steps<IntList> {
  const isWide = text instanceof Uint16Array;
  // Each decoded name is kept at the position of its field, with `END` after it.
  const names = isWide ? new Int32Array(text.length + 1) : new Int16Array(text.length + 1);
  const starts = new IntList();
  const reader = new FieldReader(text);
  for (; reader.position < text.length; reader.position++) {
    if (meter.spend(UNITS_PER_CHARACTER)) yield;
    if (reader.atFieldEnd) continue;
    starts.push(reader.position);
    let nameEnd = reader.position;
    while (!reader.atNameEnd) {
      names[nameEnd++] = reader.readUnit();
      if (meter.spend(UNITS_PER_CHARACTER)) yield;
    }
    names[nameEnd] = END;
    for (; !reader.atFieldEnd; reader.position++) if (meter.spend(2)) yield;
  }

  const wholeUnit: NameByte = (start, offset) => names[start + offset] as number;
  const halfUnit: NameByte = (start, offset) => {
    const unit = wholeUnit(start, offset >> 1);
    if (unit === END) return END;
    return offset % 2 === 0 ? unit >> 8 : unit & 0xff;
  };
  yield* sortByName(starts, isWide ? halfUnit : wholeUnit, meter);
  return starts;
}

export function* writeFields(text: Units, writer: HashWriter, meter: Meter): Steps {
  const starts = yield* sortFields(text, meter);
  const reader = new FieldReader(text);
  writer.ascii("[");
  for (let index = 0; index < starts.length; index++) {
    reader.position = starts.get(index);
    writer.ascii(index === 0 ? '["' : ',["');
    while (!reader.atNameEnd) {
      writer.jsonCharacter(reader.readCodePoint());
      if (meter.spend(UNITS_PER_CHARACTER)) yield;
    }
    writer.ascii('","');
    // The first equals sign ends the name, and any others belong to the value.
    if (!reader.atFieldEnd) reader.position++;
    while (!reader.atFieldEnd) {
      writer.jsonCharacter(reader.readCodePoint());
      if (meter.spend(UNITS_PER_CHARACTER)) yield;
    }
    writer.ascii('"]');
    if (meter.spend(3 * UNITS_PER_CHARACTER)) yield;
  }
  writer.ascii("]");
}

/** A query is read as bytes, unless a server has let a character past Latin-1 into its URL. */
export function queryUnits(query: string): Units {
  const units = /[\u0100-\uffff]/.test(query) ? new Uint16Array(query.length) : new Uint8Array(query.length);
  for (let index = 0; index < query.length; index++) units[index] = query.charCodeAt(index);
  return units;
}
