// The keyboard.
import { targetOf } from "./dom.js";

/** @import { App } from "./app.js" */

/**
 * @param {App} app
 * @param {KeyboardEvent} event
 * @returns {Record<string, (() => void) | undefined>}
 */
function actionsFor(app, event) {
  const { listing, source } = app;
  const next = () => listing.next(event.shiftKey ? -1 : 1);
  if (event.target === listing.search) {
    const leave = () => {
      listing.search.value = "";
      listing.find();
      listing.list.node.focus({ preventScroll: true });
    };
    return { Enter: next, Escape: leave };
  }
  if (targetOf(event, "select")) return {};
  const tab = targetOf(event, ".twx-stage");
  const vertical = (/** @type {number} */ direction) => {
    if (tab) app.step(direction);
    else (event.target === source.node ? source : listing).step(direction);
  };
  return {
    ArrowLeft: () => app.step(-1),
    ArrowRight: () => app.step(1),
    ArrowUp: () => vertical(-1),
    ArrowDown: () => vertical(1),
    PageUp: () => listing.step(-listing.list.pageSize),
    PageDown: () => listing.step(listing.list.pageSize),
    Home: () => (tab ? app : listing).step(-Infinity),
    End: () => (tab ? app : listing).step(Infinity),
    Escape: () => (app.selection ? app.select(null) : targetOf(event, "*")?.blur()),
    "/": () => listing.search.focus(),
    n: next,
    N: next,
    d: () => listing.setDiff(!listing.wantsDiff),
    h: () => listing.nextHot(),
    a: () => listing.toggleFold(),
    ...(tab === event.target && { " ": () => tab?.querySelector("input")?.click() }),
  };
}

/**
 * @param {App} app
 * @param {KeyboardEvent} event
 */
export function handleKey(app, event) {
  if (event.ctrlKey || event.metaKey || event.altKey || !app.isOpen) return;
  const action = actionsFor(app, event)[event.key];
  // Shift-Enter still runs the cell; plain letters must not reach the notebook's shortcuts.
  if (action || !(event.shiftKey && event.key === "Enter")) event.stopPropagation();
  if (!action) return;
  event.preventDefault();
  action();
}
