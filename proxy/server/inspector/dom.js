// The few helpers that every part of the page uses.

const $ = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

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
