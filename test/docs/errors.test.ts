/** Holds docs/errors.md to the source, in both directions. Codes are found by how they are written, in whatever file. */
import { readdirSync, readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { readPage, rowsUnder } from "./markdown.ts";

const SHIPPED_FOLDERS = ["src", "adapters", "tools"];

function readFolder(name) {
  const folder = new URL(`../../${name}/`, import.meta.url);
  const files = readdirSync(folder, { recursive: true }).filter((file) => file.endsWith(".ts"));
  return files.map((file) => readFileSync(new URL(file, folder), "utf8"));
}

const COMMENT = /^\s*(?:\/\/.*|\/\*[\s\S]*?\*\/)/gm;
const source = SHIPPED_FOLDERS.flatMap(readFolder).join("\n").replace(COMMENT, "");
const page = readPage("docs/errors.md");

const distinct = (values) => [...new Set(values)].sort();

/** Returns what each match in the source captured, with a space between the groups. */
const inSource = (...patterns) =>
  distinct(
    patterns.flatMap((pattern) => [...source.matchAll(pattern)].map((match) => match.slice(1).join(" "))),
  );

/** Returns the members of a public union of strings. */
function membersOf(typeName) {
  const [, members] = new RegExp(`export type ${typeName} =([^;]+);`).exec(source);
  return distinct([...members.matchAll(/"([^"]+)"/g)].map(([, member]) => member));
}

/** Returns the first cells of each row under a heading, with a space between them. */
const onPage = (heading, columns = 1) =>
  distinct(rowsUnder(page, heading).map((cells) => cells.slice(0, columns).join(" ").replaceAll("`", "")));

/** `JobRefusedError` takes its code and status from a table of this form. */
const JOB_REFUSAL = /"([a-z-]+)": \[\s*([45]\d\d),/g;

it("lists every refusal with its status, and no others", () => {
  const listed = distinct([...onPage("Refusals", 2), ...onPage("Refusals of jobs", 2)]);
  expect(listed).toEqual(inSource(/code: "([a-z-]+)",\s+status: (\d{3})/g, JOB_REFUSAL));
});

it("lists every RefusalCode among the guard's refusals", () => {
  // This one is a stored response, and so is not in the type that `onRefused` gets.
  expect(onPage("Refusals")).toEqual(distinct([...membersOf("RefusalCode"), "handler-failed"]));
});

it("lists the code of every error, and no others", () => {
  const jobRefusals = inSource(JOB_REFUSAL).map((refusal) => refusal.split(" ")[0]);
  const constructed = inSource(/(?:new EdgewardError|super)\(\s*"([a-z-]+)"/g);
  expect(onPage("Errors")).toEqual(distinct([...constructed, ...jobRefusals]));
});

it("lists every reason of a StoreError, and no others", () => {
  expect(onPage("Reasons for a store failure")).toEqual(membersOf("StoreFailure"));
});

it("lists every reason of a RetryError, and no others", () => {
  expect(onPage("Reasons for giving up")).toEqual(membersOf("StopReason"));
});

it("lists every warning and topic, and no others", () => {
  expect(onPage("Warnings")).toEqual(inSource(/type: "warning",\s+code: "([a-z-]+)"/g));
  expect(onPage("Warning topics")).toEqual(inSource(/topic: "([a-z-]+)"/g));
});

it("misses no code that is written in some other form", () => {
  const listed = ["Refusals", "Refusals of jobs", "Errors", "Warnings"].flatMap((heading) => onPage(heading));
  const unlisted = inSource(/\bcode(?::| =) "([a-z-]+)"/g).filter((code) => !listed.includes(code));
  expect(unlisted).toEqual([]);
});
