// Building elements. Strings always become text nodes, so nothing a kernel contains is read as HTML.

/** Makes an element. `spec` is "tag.class.class"; `on…` attributes are listeners; null or false is left out. */
export function el(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  return fill(node, ...children);
}

/** Replaces an element's children, leaving out the empty ones. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat().filter(Boolean));
  return node;
}

const ICONS = {
  copy: "M5.500 5.500h8v8h-8zM10.500 3.500v-1h-8v8h1",
  done: "M3 8.500l3.500 3.500L13 4.500",
  download: "M8 2v8M4.500 7L8 10.500 11.500 7M2.500 13.500h11",
  page: "M3.500 1.500h6l3 3v10h-9zM8 6v5M6 9.200l2 2 2-2",
  source: "M5.500 4L2 8l3.500 4M10.500 4L14 8l-3.500 4",
};

export function icon(name) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.appendChild(document.createElementNS(svg.namespaceURI, "path")).setAttribute("d", ICONS[name]);
  return svg;
}

export function iconButton(name, label, onclick) {
  return el("button.twx-icon", { title: label, "aria-label": label, onclick }, icon(name));
}

/** "+3 −2" in the colours of a diff. */
export function tally({ added, removed, changed }) {
  return el(
    "span.twx-tally",
    {},
    added > 0 && el("span.twx-added", { title: `${added} added` }, `+${added}`),
    removed > 0 && el("span.twx-removed", { title: `${removed} removed` }, `−${removed}`),
    changed > 0 &&
      !added &&
      !removed &&
      el("span.twx-changed", { title: `${changed} changed` }, `~${changed}`),
  );
}

export function download(filename, content) {
  const href = URL.createObjectURL(new Blob([content]));
  el("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}

/** Copies through a selection, which unlike the clipboard API also works over plain HTTP and in frames. */
export function copy(text, host) {
  const focused = document.activeElement;
  const area = host.appendChild(el("textarea.twx-offscreen", {}, text));
  area.select();
  document.execCommand("copy");
  area.remove();
  focused?.focus({ preventScroll: true });
}
