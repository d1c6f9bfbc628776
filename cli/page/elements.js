// Making elements. A model's names enter the page only as text nodes.

function filled(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else element.setAttribute(key, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// The end of a name tells it from its neighbours.
const shortened = (name, most) => (name.length > most ? "…" + name.slice(1 - most) : name);

function bytesText(bytes) {
  const unit = bytes < 1 ? 0 : Math.min(3, Math.floor(Math.log2(bytes) / 10));
  return `${Number((bytes / 1024 ** unit).toFixed(unit ? 1 : 0))} ${["B", "KiB", "MiB", "GiB"][unit]}`;
}

function wrapped(sentence, most) {
  const lines = [];
  for (const word of sentence.split(" ")) {
    if (lines.length && lines.at(-1).length + word.length < most) lines.push(`${lines.pop()} ${word}`);
    else lines.push(word);
  }
  return lines;
}
