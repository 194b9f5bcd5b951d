// The top bar: which compilation is shown, what it costs on the GPU, and what it is compared with.
import { el, fill, iconButton } from "./dom.js";

function option(value, label, selected) {
  return el("option", { value, selected }, label);
}

function drawPicker(app, entries) {
  if (entries.length < 2) return el("strong.twx-name", {}, app.overview.name);
  return el(
    "select.twx-name.twx-picker",
    { "aria-label": "Kernel", onchange: (event) => app.choose(Number(event.target.value)) },
    entries.map((entry) => option(entry.view, entry.label, entry.view === app.base)),
  );
}

function drawCompare(app) {
  const { catalog, overview } = app;
  const canRecompile = catalog.live && overview.arch;
  const others = catalog.entries.filter((entry) => entry.view !== app.view);
  const variants = (key, values, prefix) =>
    values.filter((value) => canRecompile && value !== overview[key]).map((v) => [{ [key]: v }, prefix + v]);
  const groups = {
    Compilation: others.map((e) => [
      { view: e.view },
      e.view === app.base ? "vs all passes on" : `vs ${e.label}`,
    ]),
    Architecture: variants("arch", catalog.archs, "vs "),
    "Bytecode version": variants("version", catalog.versions, "vs bytecode "),
  };
  const filled = Object.entries(groups).filter(([, choices]) => choices.length);
  const chosen = JSON.stringify(app.comparison);
  return (
    filled.length > 0 &&
    el(
      "select.twx-compare",
      { "aria-label": "Compare with", onchange: (event) => app.compare(JSON.parse(event.target.value)) },
      option("null", app.comparison ? "Stop comparing" : "Compare…"),
      filled.map(([label, choices]) =>
        el(
          "optgroup",
          { label },
          choices.map(([choice, text]) =>
            option(JSON.stringify(choice), text, JSON.stringify(choice) === chosen),
          ),
        ),
      ),
    )
  );
}

function drawResources(app) {
  if (!app.overview.assembles) return [];
  if (!app.backend) return [el("span.twx-chip.twx-pending", {}, "tileiras is running")];
  if (app.backend.error)
    return [el("span.twx-chip.is-warning", { title: app.backend.error }, "no machine code")];
  return app.backend.resources.map(({ label, value, level }, i) => {
    const other = app.otherBackend?.resources?.[i]?.value;
    const before = other && other !== value && el("span.twx-before", {}, `${other} → `);
    return el(`span.twx-chip.twx-resource.is-${level}`, {}, before, el("b", {}, value), ` ${label}`);
  });
}

export function drawHeader(node, app) {
  const { overview, catalog } = app;
  const entries = catalog.entries.filter((entry) => !entry.earlier);
  const launches = entries.find((entry) => entry.view === app.base)?.launches;
  const facts = [
    overview.arch,
    overview.version && `bytecode ${overview.version}`,
    launches > 1 && `${launches.toLocaleString("en")} launches`,
  ];
  const focused = node.contains(document.activeElement) && document.activeElement.getAttribute("aria-label");
  const sourceButton = iconButton("source", "Show or hide the source", () => app.toggleSource());
  sourceButton.setAttribute("aria-pressed", app.showsSource);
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
      drawCompare(app),
      overview.has_source && sourceButton,
      catalog.live && iconButton("page", "Save as an HTML page", () => app.savePage()),
    ),
  );
  if (focused) node.querySelector(`[aria-label="${focused}"]`)?.focus({ preventScroll: true });
}
