// The rail of stages, with what each changed, its time and, for an optional pass, its switch.
import { el, fill, tally } from "./dom.js";

/** @import { App } from "./app.js" */

/** @param {Stage | undefined} stage */
export function isMachineCode(stage) {
  return stage?.kind === "ptx" || stage?.kind === "sass";
}

/** @param {number | undefined} seconds */
function duration(seconds) {
  if (seconds == null) return "";
  if (seconds >= 1) return `${seconds.toFixed(1)} s`;
  return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
}

/**
 * @param {App} app
 * @param {Stage} stage
 */
function drawSwitch(app, stage) {
  if (!stage.switch || !app.catalog.live) return el("span.twx-dot");
  return el("input.twx-switch", {
    type: "checkbox",
    checked: stage.status !== "off",
    tabindex: -1,
    title: `Switch ${stage.name} ${stage.status === "off" ? "on" : "off"}`,
    onclick: (event) => event.stopPropagation(),
    onchange: () => void app.togglePass(stage),
  });
}

/**
 * @param {App} app
 * @param {Stage} stage
 */
function drawStage(app, stage) {
  const machine = isMachineCode(stage);
  const compared = app.differences?.[stage.name];
  const counts = compared ?? (app.differences ? {} : stage);
  const status = machine && app.backend?.error && !app.backend.gone ? "failed" : stage.status;
  const seconds = stage.kind === "sass" ? app.backend?.seconds : stage.seconds;
  const node = el(
    `div.twx-stage.is-${status}`,
    {
      role: "tab",
      title: stage.purpose,
      "data-stage": stage.name,
      onclick: () => void app.show(stage.name),
    },
    drawSwitch(app, stage),
    el("span.twx-stage-name", {}, stage.name),
    stage.size && !app.differences ? el("span.twx-size", {}, stage.size) : tally(counts),
    el("span.twx-time", {}, status === "failed" ? "failed" : duration(seconds)),
  );
  const idle = !counts.added && !counts.removed && !counts.changed && Boolean(compared ?? !stage.size);
  node.classList.toggle(
    "is-unchanged",
    status === "done" && idle && (app.differences ? Boolean(compared) : stage.is_pass),
  );
  node.classList.toggle("is-pass", Boolean(stage.is_pass));
  node.classList.toggle("is-pending", machine && status === "done" && !app.backend);
  return node;
}

/**
 * @param {HTMLElement} node
 * @param {App} app
 */
export function drawRail(node, app) {
  const focused = node.contains(document.activeElement);
  fill(
    node,
    app.overview.stages.map((stage) => drawStage(app, stage)),
  );
  markCurrent(node, app.stageName, focused);
}

/**
 * @param {HTMLElement} node
 * @param {string} name
 */
export function markCurrent(node, name, focused = node.contains(document.activeElement)) {
  const tabs = [...node.querySelectorAll("div")];
  const current = tabs.find((tab) => tab.dataset.stage === name);
  for (const tab of tabs) {
    tab.ariaSelected = String(tab === current);
    tab.tabIndex = tab === current ? 0 : -1;
  }
  if (!current) return;
  if (focused) current.focus({ preventScroll: true });
  // Not scrollIntoView, which would also scroll the notebook.
  const [box, inner] = [node.getBoundingClientRect(), current.getBoundingClientRect()];
  node.scrollTop += Math.min(0, inner.top - box.top) + Math.max(0, inner.bottom - box.bottom);
  node.scrollLeft += Math.min(0, inner.left - box.left) + Math.max(0, inner.right - box.right);
}
