// What the explorer is showing. Everything it knows it asks of `ask`, which is Python's `Workspace.answer`.
import { download, el, fill } from "./dom.js";
import { drawHeader } from "./header.js";
import { handleKey } from "./keys.js";
import { PaneView } from "./pane.js";
import { drawRail, isMachineCode, markCurrent } from "./rail.js";
import { SourceView } from "./source.js";

const SPINNER_DELAY = 120;

export class App {
  /** `store.ask(request)` promises an answer; `catalog()` lists the views; `forget(view)` drops its answers. */
  constructor(store) {
    Object.assign(this, { store, showsSource: true, selection: null, comparison: null, against: null });
    this.header = el("div.twx-header");
    this.banner = el("div.twx-banner", { role: "alert" });
    this.rail = el("div.twx-rail", { role: "tablist", "aria-label": "Stages" });
    this.source = new SourceView(this);
    this.listing = new PaneView(this);
    this.node = el(
      "div.tw-explorer",
      { hidden: true, onkeydown: (event) => handleKey(this, event) },
      this.header,
      this.banner,
      el("div.twx-body", {}, this.rail, this.source.node, this.listing.node),
      this.listing.status,
    );
    this.node.addEventListener("tileworkbench:select", (event) => this.selectFromEditor(event.detail));
    this.node.addEventListener("mouseenter", () => this.prefetch());
    this.refresh();
  }

  get stage() {
    return this.overview.stages.find((stage) => stage.name === this.stageName);
  }

  /** Takes in a new catalog. A compilation that has just failed comes to the front. */
  refresh() {
    const known = this.catalog?.entries.length ?? 0;
    this.catalog = this.store.catalog();
    const failed = this.catalog.entries.slice(known).find((entry) => entry.failed && !entry.earlier);
    const entry = failed ?? (this.base === undefined && this.catalog.entries.find((e) => !e.earlier));
    if (entry) this.choose(entry.view);
    else if (this.overview) drawHeader(this.header, this);
  }

  choose(view) {
    this.base = view;
    return this.open(view, null, { stageName: null, selection: null });
  }

  compare(comparison) {
    this.listing.wantsDiff = Boolean(comparison);
    return this.open(this.view, comparison);
  }

  /** Recompiles with one pass switched, and shows how the final IR differs from the original's. */
  async togglePass({ name, switch: toggled }) {
    const isOff = (stage) => stage.switch && (stage.status === "off") !== (stage.switch === toggled);
    const disabled = this.overview.stages.filter(isOff).map((stage) => stage.switch);
    const { view, error } = await this.wait(["variant", this.base, { disabled }]);
    if (error) return this.complain(error);
    this.listing.wantsDiff = true;
    if (view === this.base) return this.open(view, null, { stageName: name, selection: null });
    return this.open(view, { view: this.base }, { stageName: null, selection: null });
  }

  /** Shows a view, compared with `{view}`, `{arch}`, `{version}` or null. `state` is set as it arrives. */
  async open(view, comparison, state = {}) {
    const ticket = (this.opening = {});
    const isCurrent = () => ticket === this.opening;
    const { ask } = this.store;
    const other =
      !comparison || "view" in comparison ? comparison : await this.wait(["variant", view, comparison]);
    const overview = await ask(["overview", view]);
    if (!isCurrent()) return;
    this.node.hidden = false;
    if (other?.error || !overview.stages) return this.complain(other?.error ?? overview.error);
    const against = other?.view ?? null;
    Object.assign(this, state);
    Object.assign(this, {
      view,
      comparison,
      against,
      overview,
      backend: null,
      otherBackend: null,
      differences: null,
    });
    this.node.classList.toggle("has-source", this.showsSource && overview.has_source);
    drawHeader(this.header, this);
    if (!this.stage) this.stageName = overview.opening;
    drawRail(this.rail, this);
    this.source.draw();
    this.show(this.stageName);
    this.source.reveal(overview.notes.find((note) => note.level === "error")?.row);

    const load = async (key, request) => {
      const answer = await ask(request);
      const about = request[1];
      const { revision } = await ask(["overview", about]);
      if (!isCurrent()) return;
      if (answer.revision && revision && answer.revision !== revision) {
        // Assembling replanned the kernel or failed, so what is known of it is out of date.
        this.store.forget(about);
        return this.open(view, comparison, { selection: null });
      }
      this[key] = answer;
      drawHeader(this.header, this);
      drawRail(this.rail, this);
      this.source.draw();
    };
    if (overview.assembles) load("backend", ["backend", view]);
    if (against === null) return;
    load("differences", ["differences", view, against]);
    load("otherBackend", ["backend", against]);
  }

  /** Asks for something that has to be compiled first, and shows that it is under way. */
  async wait(request) {
    this.node.ariaBusy = true;
    const answer = await this.store.ask(request);
    this.node.ariaBusy = false;
    return answer;
  }

  complain(message) {
    fill(this.banner, message);
  }

  step(distance) {
    const stages = this.overview.stages.filter((stage) => stage.status !== "skipped");
    this.show(stages[Math.max(0, Math.min(stages.length - 1, stages.indexOf(this.stage) + distance))].name);
  }

  async show(name) {
    const ticket = (this.showing = {});
    const wasMachineCode = isMachineCode(this.stage);
    this.stageName = name;
    if (this.backend?.retry && isMachineCode(this.stage)) return this.open(this.view, this.comparison);
    const failed = this.overview.stages.find((stage) => stage.status === "failed");
    this.complain(
      failed && failed.name !== name && `Compilation stopped at ${failed.name}: ${this.overview.headline}`,
    );
    markCurrent(this.rail, name);
    if (isMachineCode(this.stage) !== wasMachineCode) {
      this.source.draw();
      this.source.reveal(this.selection?.lines?.[0]);
    }
    // The last pane stays up for a moment, so that quick answers do not flicker.
    const spinner = setTimeout(() => ticket === this.showing && this.listing.setPane(null), SPINNER_DELAY);
    const pane = await this.store.ask(["pane", this.view, name, this.against]);
    clearTimeout(spinner);
    if (ticket !== this.showing) return;
    this.listing.setPane({ rows: [], ...pane });
    this.prefetch();
  }

  /** Once the user is at work in the explorer, fetches the IR of the other stages, the nearest first. */
  async prefetch() {
    if (!this.overview || !this.node.matches(":hover, :focus-within")) return;
    const { showing, view, against } = this;
    const { stages } = this.overview;
    const distance = (stage) => Math.abs(stages.indexOf(stage) - stages.indexOf(this.stage));
    for (const stage of stages
      .filter((each) => each.kind === "ir")
      .sort((a, b) => distance(a) - distance(b))) {
      if (showing === this.showing) await this.store.ask(["pane", view, stage.name, against]);
    }
  }

  /** Lights up the relatives of `selection`, `{lines, origins}`, and tells the cell's editor. */
  select(selection, cursor = null) {
    this.highlight(selection, cursor);
    const lines = (selection?.lines ?? [])
      .map((i) => this.overview.source[i])
      .map(({ file, line }) => ({ file, line }));
    this.node.dispatchEvent(
      new CustomEvent("tileworkbench:selected", { detail: { lines }, bubbles: true, composed: true }),
    );
  }

  selectFromEditor({ file, line }) {
    const rows = this.overview?.source ?? [];
    const index = rows.findIndex((row) => row.line === line && row.file === (file ?? rows[0].file));
    if (this.overview) this.highlight(index < 0 ? null : { lines: [index] }, null);
  }

  highlight(selection, cursor) {
    this.selection = selection;
    this.listing.cursor = cursor;
    this.source.draw();
    this.source.reveal(selection?.lines?.[0]);
    this.listing.revealSelection();
  }

  toggleSource() {
    this.showsSource = this.node.classList.toggle("has-source");
    drawHeader(this.header, this);
  }

  async savePage() {
    const { filename, html, error } = await this.wait(["page", this.view, this.against]);
    if (error) this.complain(error);
    else download(filename, html);
  }
}
