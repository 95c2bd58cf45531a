// Builds elements. Strings become text nodes, so nothing that a user sent is ever parsed as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

/** Keeps the children that have not changed, so that a selection or an open menu survives a poll. */
export function fill(parent, children) {
  children.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

/** An empty text hides the element. */
export function say(id, text) {
  byId(id).hidden = !text;
  fill(byId(id), [new Text(text)]);
}
