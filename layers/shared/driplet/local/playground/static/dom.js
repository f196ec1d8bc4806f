export const byId = (id) => document.getElementById(id);

export function make(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// Runs a change, and keeps the element scrolled to its end unless the reader has left it.
export function following(element, change) {
  const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 60;
  change();
  if (atEnd) element.scrollTop = element.scrollHeight;
}

// A screen reader speaks a live region again whenever it is written.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Empties a field while its text is sent, and gives the text back if `send` answers false.
export async function sendFrom(input, send) {
  const text = input.value;
  input.value = "";
  if (!(await send(text))) input.value = [text, input.value].filter(Boolean).join(" ");
}

export const dayAndTime = (seconds) =>
  new Date(seconds * 1000).toLocaleString([], { weekday: "short", hour: "numeric", minute: "2-digit" });

// As in "2 days 3 h".
export function duration(seconds) {
  const minutes = Math.round(seconds / 60), days = Math.floor(minutes / 1440);
  const parts = [[days, days > 1 ? "days" : "day"], [Math.floor(minutes / 60) % 24, "h"], [minutes % 60, "min"]];
  return parts.filter(([count]) => count).slice(0, 2).flat().join(" ") || `${Math.round(seconds)} s`;
}
