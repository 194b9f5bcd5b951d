// The top bar: which compilation is shown, what it costs on the GPU, and what it is compared with.
import { el, fill, iconButton } from "./dom.js";

/** @import { App } from "./app.js" */

/**
 * @param {string | number} value
 * @param {string} label
 * @param {boolean} [selected]
 */
function option(value, label, selected) {
  return el("option", { value, selected }, label);
}

/** @param {Event} event */
function chosenValue(event) {
  return /** @type {HTMLSelectElement} */ (event.target).value;
}

/**
 * @param {App} app
 * @param {Entry[]} entries
 */
function drawPicker(app, entries) {
  if (entries.length < 2) return el("strong.twx-name", {}, app.overview.name);
  return el(
    "select.twx-name.twx-picker",
    { "aria-label": "Kernel", onchange: (event) => app.choose(Number(chosenValue(event))) },
    entries.map((entry) => option(entry.view, entry.label, entry.view === app.listed)),
  );
}

/**
 * What the view can be compared with, in groups.
 * @param {App} app
 * @returns {Record<string, [Comparison, string][]>}
 */
function comparisons({ catalog, overview, view, base }) {
  /** @type {(values: string[], own: unknown) => string[]} */
  const besides = (values, own) => (catalog.live && overview.arch ? values.filter((v) => v !== own) : []);
  return {
    Compilation: [{ view: base, label: "all passes on" }, ...catalog.entries.filter((e) => e.view !== base)]
      .filter((entry) => entry.view !== view)
      .map((entry) => [{ view: entry.view }, entry.label]),
    "Back end": besides(catalog.backends, overview.backend).map((backend) => [{ backend }, backend]),
    Architecture: besides(catalog.archs, overview.arch).map((arch) => [{ arch }, arch]),
    "Bytecode version": besides(catalog.versions, overview.version).map((version) => [
      { version },
      `bytecode ${version}`,
    ]),
  };
}

/** @param {App} app */
function drawCompare(app) {
  const groups = Object.entries(comparisons(app)).filter(([, choices]) => choices.length);
  const offered = groups.flatMap(([, choices]) => choices.map(([choice]) => choice));
  const chosen = JSON.stringify(app.comparison);
  const drawChoice = (/** @type {[Comparison, string]} */ [choice, text]) =>
    option(offered.indexOf(choice), `vs ${text}`, JSON.stringify(choice) === chosen);
  return (
    (groups.length > 0 || app.comparison) &&
    el(
      "select.twx-compare",
      {
        "aria-label": "Compare with",
        onchange: (event) => app.compare(offered[Number(chosenValue(event))] ?? null),
      },
      option(-1, app.comparison ? "Stop comparing" : "Compare…"),
      groups.map(([label, choices]) => el("optgroup", { label }, choices.map(drawChoice))),
    )
  );
}

/**
 * The back end in view. With a kernel to ask, the others are a click away.
 * @param {App} app
 */
function drawBackends(app) {
  const { catalog, overview } = app;
  const reason = overview.notes.find((note) => note.stage === "Tile IR")?.message;
  const names = catalog.live && overview.arch ? catalog.backends : [overview.backend ?? []].flat();
  const drawButton = (/** @type {string} */ name) =>
    el(
      "button.twx-toggle",
      {
        "aria-label": `Back end ${name}`,
        "aria-pressed": String(name === overview.backend),
        title: name === overview.backend ? reason : `Show what ${name} would make of this kernel`,
        onclick: () => catalog.live && void app.switchBackend(name),
      },
      name,
    );
  return names.length > 0 && el("span.twx-segments", {}, names.map(drawButton));
}

/** @param {App} app */
function drawResources(app) {
  if (!app.overview.assembles) return [];
  if (!app.backend) return [el("span.twx-chip.twx-pending", {}, `${app.overview.assembler} is running`)];
  const { error, gone, resources = [] } = app.backend;
  if (error) {
    return [el("span.twx-chip.is-warning", { title: error }, gone ? "kernel stopped" : "no machine code")];
  }
  return resources.map(({ label, value, level }, i) => {
    const other = app.otherBackend?.resources?.[i]?.value;
    const before = other && other !== value && el("span.twx-before", {}, `${other} → `);
    return el(`span.twx-chip.twx-resource.is-${level}`, {}, before, el("b", {}, value), ` ${label}`);
  });
}

/**
 * @param {HTMLElement} node
 * @param {App} app
 */
export function drawHeader(node, app) {
  const { overview, catalog } = app;
  const entries = catalog.entries.filter((entry) => !entry.earlier);
  const launches = entries.find((entry) => entry.view === app.view)?.launches ?? 0;
  const facts = [
    overview.arch,
    overview.version && `bytecode ${overview.version}`,
    app.view !== app.listed && "a variant",
    launches > 1 && `${launches.toLocaleString("en")} launches`,
  ];
  const focused = node.contains(document.activeElement) && document.activeElement?.ariaLabel;
  const sourceButton = iconButton("source", "Show or hide the source", () => app.toggleSource());
  sourceButton.ariaPressed = String(app.showsSource);
  fill(
    node,
    el(
      "div.twx-title",
      {},
      drawPicker(app, entries),
      el("span.twx-facts", { title: overview.signature }, facts.filter(Boolean).join(" · ")),
    ),
    el("div.twx-chips", {}, drawResources(app)),
    el(
      "div.twx-actions",
      {},
      drawBackends(app),
      drawCompare(app),
      overview.has_source && sourceButton,
      catalog.live && iconButton("page", "Save as an HTML page", () => void app.savePage()),
    ),
  );
  const successor = focused && node.querySelector(`[aria-label="${focused}"]`);
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}
