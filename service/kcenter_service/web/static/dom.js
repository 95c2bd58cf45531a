// Builds elements. Strings become text nodes, so nothing that a user sent is ever parsed as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

/** Changes a node into another in place, so that it keeps the focus and any click that has begun. */
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || !fresh.attributes) return old.replaceWith(fresh);
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  fill(old, [...fresh.childNodes]);
}

/** Keeps what has not changed, so that a selection or an open menu survives a poll. */
export function fill(parent, children) {
  const olds = [...parent.childNodes];
  children.forEach((child, index) => (olds[index] ? update(olds[index], child) : parent.append(child)));
  for (const old of olds.slice(children.length)) old.remove();
}

/** An empty text hides the element. */
export function say(id, text) {
  byId(id).hidden = !text;
  fill(byId(id), [new Text(text)]);
}

export const span = (className, ...children) => element("span", className, ...children);

export function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  node.append(...children);
  return withAttributes(node, attributes);
}

const HUES = 20; // as many as style.css has

/** The class that gives an element the colour of a slot. */
export const hueOf = (slot) => `hue-${slot % HUES}`;
