// The few helpers that every part of the page uses.

const $ = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// The end is kept too, since that is where a file's name has its number and its extension.
function abbreviated(name) {
  const letters = [...name];
  return letters.length > 48 ? `${letters.slice(0, 28).join("")}…${letters.slice(-16).join("")}` : name;
}

// JSON.parse alone would round an integer such as a 64-bit seed. JSON.stringify writes a raw value back as it came.
function parseJson(text) {
  const isRounded = (value) => typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return JSON.parse(text, (key, value, context) => (context && isRounded(value) ? JSON.rawJSON(context.source) : value));
}

// Strings among the children become text nodes, so nothing from a request is ever parsed as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function button(className, label, onclick, ...children) {
  return Object.assign(element("button", className, ...children), { type: "button", ariaLabel: label, onclick });
}

// Fills an element, or hides it if there is nothing to put in it.
function showIn(id, ...children) {
  $(id).replaceChildren(...children);
  $(id).hidden = !children.length;
}
