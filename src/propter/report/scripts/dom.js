// DOM construction. Strings are inserted only as text nodes, so no name from a table is parsed as markup.

const getElement = (id) => document.getElementById(id);

/** An attribute named on… is an event listener. Attributes and children that are false or nullish are omitted. */
function populateElement(element, attributes, children = []) {
  const isPresent = (value) => value !== false && value !== null && value !== undefined;
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isPresent(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(isPresent));
  return element;
}

const html = (tag, attributes = {}, ...children) => populateElement(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function setChildren(element, ...children) {
  element.replaceChildren();
  return populateElement(element, {}, children);
}

const createLinkButton = (text, onclick, className = "") =>
  html("button", { class: `link ${className}`, onclick }, text);

/** `parts` is a sentence as alternating text and names. */
const highlightNames = (parts) => parts.map((part, index) => (index % 2 ? html("b", {}, part) : part));

const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

let toastTimer;

function showToast(message) {
  getElement("toast").textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => getElement("toast").replaceChildren(), 2500 + 45 * message.length);
}

function downloadFile(name, content) {
  const href = URL.createObjectURL(new Blob([content]));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
