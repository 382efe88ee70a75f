// Building the page. Text only ever becomes a text node, so no name or comment can turn into markup.

export const $ = (id) => document.getElementById(id);

// h("td.number.soft", { title: "…" }, "text", child, [children]); false, null and undefined are left out.
export function h(kind, ...parts) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  for (const part of parts.flat(Infinity)) {
    if (part?.constructor === Object) {
      for (const [name, value] of Object.entries(part)) if (isThere(value)) node.setAttribute(name, value);
    } else if (isThere(part) && part !== "") node.append(part);
  }
  return node;
}

const isThere = (part) => part !== false && part !== null && part !== undefined;

// Changes only what differs, so that an update takes away neither the focus nor the scroll position.
export function fill(node, ...parts) {
  match(node, h("div", ...parts));
}

function match(node, wanted) {
  const children = [...wanted.childNodes];
  children.forEach((child, place) => {
    const old = node.childNodes[place];
    if (!old) node.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old instanceof Element && old.cloneNode().isEqualNode(child.cloneNode())) match(old, child);
    else old.replaceWith(child);
  });
  while (node.childNodes.length > children.length) node.lastChild.remove();
}

// A title that starts with ">" heads a column of numbers.
export function table(titles, rows) {
  const heads = titles.map((title) => h(title.startsWith(">") ? "th.number" : "th", title.replace(">", "")));
  return h("table", h("thead", h("tr", heads)), h("tbody", rows));
}

export const badge = (status, words) => h(`span.badge.${status}`, words);
export const note = (...parts) => h("div.soft.small", ...parts);

// The click is handled in main.js, by the name of the action.
export const button = (words, action, key, primary = false) =>
  h(primary ? "button.primary" : "button", { type: "button", "data-action": action, "data-key": key }, words);
