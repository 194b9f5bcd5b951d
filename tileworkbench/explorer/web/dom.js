// Building elements. Strings always become text nodes, so nothing a kernel contains is read as HTML.

/** @typedef {Node | string | false | 0 | null | undefined} Child */

/**
 * Makes an element. `spec` is "tag.class.class"; `on…` attributes are listeners; null or false is left out.
 * @param {string} spec
 * @param {Record<string, string | number | boolean | null | undefined | EventListener>} attributes
 * @param {...(Child | Child[])} children
 */
export function el(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, String(value));
  }
  return fill(node, ...children);
}

/**
 * Replaces an element's children, leaving out the empty ones.
 * @template {Element} T
 * @param {T} node
 * @param {...(Child | Child[])} children
 */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat().flatMap((child) => child || []));
  return node;
}

/**
 * The element at or above an event's target that matches a selector.
 * @param {Event} event
 * @param {string} selector
 */
export function targetOf(event, selector) {
  const found = event.target instanceof Element && event.target.closest(selector);
  return found instanceof HTMLElement ? found : null;
}

/**
 * Keeps the keyboard in `root` after a click on its plain text, and when the control that had the focus is
 * redrawn, hidden or disabled. Keys would otherwise reach the notebook, where `d d` deletes the cell.
 * @param {HTMLElement} root
 */
export function keepFocus(root) {
  /** @type {HTMLElement | null} */
  let held = null;
  const isLost = () => held && (!root.contains(held) || held.matches(":disabled, [hidden], [hidden] *"));
  root.tabIndex = -1;
  root.addEventListener("focusin", (event) => (held = targetOf(event, "*")));
  root.addEventListener("focusout", () =>
    setTimeout(() => {
      if (!root.contains(document.activeElement)) held = null;
    }),
  );
  new MutationObserver(() => {
    const { activeElement, body } = document;
    if (isLost() && (activeElement === held || activeElement === body)) root.focus({ preventScroll: true });
  }).observe(root, { subtree: true, childList: true, attributeFilter: ["hidden", "disabled"] });
}

const ICONS = {
  copy: "M5.500 5.500h8v8h-8zM10.500 3.500v-1h-8v8h1",
  done: "M3 8.500l3.500 3.500L13 4.500",
  download: "M8 2v8M4.500 7L8 10.500 11.500 7M2.500 13.500h11",
  page: "M3.500 1.500h6l3 3v10h-9zM8 6v5M6 9.200l2 2 2-2",
  source: "M5.500 4L2 8l3.500 4M10.500 4L14 8l-3.500 4",
};

/** @param {keyof ICONS} name */
export function icon(name) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.appendChild(document.createElementNS(svg.namespaceURI, "path")).setAttribute("d", ICONS[name]);
  return svg;
}

/**
 * @param {keyof ICONS} name
 * @param {string} label
 * @param {() => void} onclick
 */
export function iconButton(name, label, onclick) {
  return el("button.twx-icon", { title: label, "aria-label": label, onclick }, icon(name));
}

/**
 * "+3 −2" in the colours of a diff.
 * @param {Tally} counts
 */
export function tally({ added = 0, removed = 0, changed = 0 }) {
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

/**
 * @param {string} filename
 * @param {BlobPart} content
 */
export function download(filename, content) {
  const href = URL.createObjectURL(new Blob([content]));
  el("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}

/**
 * Copies through a selection, which unlike the clipboard API also works over plain HTTP and in frames.
 * @param {string} text
 * @param {HTMLElement} host
 */
export function copy(text, host) {
  const focused = document.activeElement;
  const area = /** @type {HTMLTextAreaElement} */ (el("textarea.twx-offscreen", {}, text));
  host.append(area);
  area.select();
  document.execCommand("copy");
  area.remove();
  if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
}
