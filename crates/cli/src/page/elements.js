// Strings become text nodes, and never markup.
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat()) node.append(child);
  return node;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);

function fill(id, children) {
  byId(id).replaceChildren();
  return filled(byId(id), {}, children);
}

const sum = (items, amount) => items.reduce((total, item) => total + amount(item), 0);
const greatest = (items, amount) => items.reduce((most, item) => Math.max(most, amount(item)), 0);

function scaled(amount, units) {
  const power = Math.min(units.length - 1, Math.max(0, Math.floor(Math.log10(amount) / 3)));
  return `${Number((amount / 1000 ** power).toPrecision(3))} ${units[power]}`;
}

const bytesText = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB"]);
const timeText = (ms) => scaled(ms * 1000, ["µs", "ms", "s"]);
const shortName = (operator) => operator.replace(/^aten::/, "").replace(/\.\w+$/, "");
