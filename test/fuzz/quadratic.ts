/** Counts the fields that a form repeats. It is quadratic on purpose, to show that the fuzzer can tell. */
export function countRepeats(form) {
  const fields = form.split("&");
  return fields.filter((field) => fields.filter((other) => other === field).length > 1).length;
}
