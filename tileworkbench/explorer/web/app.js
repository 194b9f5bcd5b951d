// What the explorer is showing. It asks all that it knows of its store, which is Python's `Workspace.answer`.
import { download, el, fill, keepFocus } from "./dom.js";
import { drawHeader } from "./header.js";
import { describeProfile, heatOf } from "./heat.js";
import { handleKey } from "./keys.js";
import { PaneView } from "./pane.js";
import { drawRail, isMachineCode, markCurrent } from "./rail.js";
import { SourceView } from "./source.js";

const SPINNER_DELAY = 120;

export class App {
  /** The listed view that was chosen; that view with the chosen back end; and that with passes switched. */
  listed = -1;
  base = -1;
  view = -1;
  /** @type {Overview} */
  overview = { name: "", stages: [], source: [], has_source: false, notes: [], opening: "" };
  stageName = "";
  showsSource = true;
  /** @type {Choice | null} */
  selection = null;
  /** @type {Comparison | null} */
  comparison = null;
  /** @type {number | null} The view that `comparison` stands for. */
  against = null;
  /** @type {Answer<"overview"> | null} */
  otherOverview = null;
  /** @type {Answer<"backend"> | null} */
  backend = null;
  /** @type {Answer<"backend"> | null} */
  otherBackend = null;
  /** @type {Answer<"differences"> | null} */
  differences = null;
  /** These count the calls of `open` and `show`, so that a late answer to an earlier call is dropped. */
  openings = 0;
  showings = 0;

  /** @param {Store} store */
  constructor(store) {
    this.store = store;
    /** @type {Catalog} */
    this.catalog = { ...store.catalog(), entries: [] };
    this.header = el("div.twx-header");
    this.banner = el("div.twx-banner", { role: "alert" });
    this.profile = el("div.twx-profile");
    this.rail = el("div.twx-rail", { role: "tablist", "aria-label": "Stages" });
    this.source = new SourceView(this);
    this.listing = new PaneView(this);
    this.node = el(
      "div.tw-explorer",
      { hidden: true },
      this.header,
      this.banner,
      this.profile,
      el("div.twx-body", {}, this.rail, this.source.node, this.listing.node),
      this.listing.status,
    );
    keepFocus(this.node);
    this.node.addEventListener("keydown", (event) => handleKey(this, event));
    this.node.addEventListener("tileworkbench:select", (event) => this.selectFromEditor(event.detail));
    this.node.addEventListener("mouseenter", () => void this.prefetch());
    this.refresh();
  }

  get isOpen() {
    return this.view >= 0;
  }

  get stage() {
    return this.overview.stages.find((stage) => stage.name === this.stageName);
  }

  /** Takes in a new catalog. A compilation that has just failed or been profiled comes to the front. */
  refresh() {
    const known = this.catalog.entries;
    this.catalog = this.store.catalog();
    const { entries } = this.catalog;
    const profiled = entries.filter((entry, i) => known[i] && known[i].profiles !== entry.profiles);
    profiled.forEach((entry) => this.store.forget?.(entry.view));
    const current = entries.filter((entry) => !entry.earlier && !entry.deferred);
    const entry =
      current.find((each) => each.failed && entries.indexOf(each) >= known.length) ??
      (this.listed < 0 ? (current.find((each) => each.profiles) ?? current[0]) : profiled[0]);
    if (entry) this.choose(entry.view);
    else if (this.isOpen) this.drawFrame();
  }

  /** @param {number} view */
  choose(view) {
    this.listed = this.base = view;
    void this.open(view, null, { stageName: "", selection: null });
  }

  /**
   * Shows what another back end makes of the kernel. The source lines that were chosen stay so.
   * @param {string} backend
   */
  async switchBackend(backend) {
    const { view, error } = await this.wait(this.store.ask("variant", this.listed, { backend }));
    if (view === undefined) return this.refuse(error);
    const line = this.selection?.lines?.[0];
    this.base = view;
    return this.open(view, null, { selection: line === undefined ? null : this.source.choice(line) });
  }

  /** @param {Comparison | null} comparison */
  compare(comparison) {
    this.listing.wantsDiff = Boolean(comparison);
    void this.open(this.view, comparison);
  }

  /**
   * Recompiles with one pass switched, and shows how the final IR differs from the original's.
   * @param {Stage} toggled
   */
  async togglePass(toggled) {
    const disabled = this.overview.stages
      .filter((stage) => stage.switch && (stage.status === "off") !== (stage.switch === toggled.switch))
      .map((stage) => stage.switch);
    const { view, error } = await this.wait(this.store.ask("variant", this.base, { disabled }));
    if (view === undefined) return this.refuse(error);
    this.listing.wantsDiff = true;
    if (view === this.base) return this.open(view, null, { stageName: toggled.name, selection: null });
    return this.open(view, { view: this.base }, { stageName: "", selection: null });
  }

  /**
   * Shows a view, perhaps compared with another. `state` is set as it arrives.
   * @param {number} view
   * @param {Comparison | null} comparison
   * @param {{stageName?: string, selection?: Choice | null}} state
   * @returns {Promise<void>}
   */
  async open(view, comparison, state = {}) {
    const ticket = ++this.openings;
    const { ask } = this.store;
    /** @type {Answer<"variant"> | null} */
    const other =
      !comparison || "view" in comparison ? comparison : await this.wait(ask("variant", view, comparison));
    const against = other?.view ?? null;
    const overview = await ask("overview", view);
    const otherOverview = against === null ? null : await ask("overview", against);
    if (ticket !== this.openings) return;
    this.node.hidden = false;
    if (other?.error || !overview.stages) return this.refuse(other?.error ?? overview.error);
    Object.assign(this, state, { view, comparison, against, overview, otherOverview });
    this.backend = this.otherBackend = this.differences = null;
    this.node.classList.toggle("has-source", this.showsSource && this.overview.has_source);
    if (!this.stage) this.stageName = this.overview.opening;
    this.drawFrame();
    void this.show(this.stageName);
    const heats = this.overview.source.map(heatOf);
    const hottest = this.overview.profile ? heats.indexOf(Math.max(...heats)) : undefined;
    this.source.reveal(this.overview.notes.find((note) => note.level === "error")?.row ?? hottest);

    /** @type {(about: number, known: Answer<"overview">, key: "backend" | "otherBackend") => Promise<void>} */
    const assemble = async (about, known, key) => {
      const answer = await ask("backend", about);
      if (ticket !== this.openings) return;
      if (answer.revision && known.revision && answer.revision !== known.revision) {
        // Assembling replanned the kernel or failed, so what is known of it is out of date.
        this.store.forget?.(about);
        return this.open(view, comparison, { selection: null });
      }
      this[key] = answer;
      this.drawFrame();
    };
    if (overview.assembles) void assemble(view, overview, "backend");
    if (against === null) return;
    if (otherOverview?.assembles) void assemble(against, otherOverview, "otherBackend");
    const differences = await ask("differences", view, against);
    if (ticket !== this.openings || differences.error) return;
    this.differences = differences;
    this.drawFrame();
  }

  /** Draws all that lies around the listing. */
  drawFrame() {
    drawHeader(this.header, this);
    fill(this.profile, describeProfile(this.overview));
    drawRail(this.rail, this);
    this.source.draw();
  }

  /**
   * Waits for something that has to be compiled first, and shows that it is under way.
   * @template T
   * @param {Promise<T>} request
   */
  async wait(request) {
    this.node.ariaBusy = "true";
    const answer = await request;
    this.node.ariaBusy = "false";
    return answer;
  }

  /**
   * Says why something was not done, and puts back the control that asked for it.
   * @param {string | null | undefined} message
   */
  refuse(message) {
    fill(this.banner, message);
    if (this.isOpen) this.drawFrame();
  }

  /** Says where either compilation stopped, unless the stage in view holds that error. */
  showFailures() {
    const [own, other] = [this.overview, this.otherOverview].map((overview) => {
      const failed = overview?.stages?.find((stage) => stage.status === "failed");
      return failed && failed.name !== this.stageName && `stopped at ${failed.name}: ${overview?.headline}`;
    });
    fill(this.banner, own ? `Compilation ${own}` : other && `The other compilation ${other}`);
  }

  /** @param {number} distance */
  step(distance) {
    const stages = this.overview.stages.filter((stage) => stage.status !== "skipped");
    const from = stages.findIndex((stage) => stage.name === this.stageName);
    void this.show(stages[Math.max(0, Math.min(stages.length - 1, from + distance))].name);
  }

  /** @param {string} name */
  async show(name) {
    const ticket = ++this.showings;
    const wasMachineCode = isMachineCode(this.stage);
    this.stageName = name;
    if (this.backend?.retry && isMachineCode(this.stage)) return this.open(this.view, this.comparison);
    this.showFailures();
    markCurrent(this.rail, name);
    if (isMachineCode(this.stage) !== wasMachineCode) {
      this.source.draw();
      this.source.reveal(this.selection?.lines?.[0]);
    }
    // The last pane stays up for a moment, so that quick answers do not flicker.
    const spinner = setTimeout(() => ticket === this.showings && this.listing.setPane(null), SPINNER_DELAY);
    const pane = await this.store.ask("pane", this.view, name, this.against);
    clearTimeout(spinner);
    if (ticket !== this.showings) return;
    this.listing.setPane({ rows: [], ...pane });
    await this.prefetch();
  }

  /** Once the user is at work in the explorer, fetches the IR of the other stages, the nearest first. */
  async prefetch() {
    if (!this.node.matches(":hover, :focus-within")) return;
    const { showings, view, against } = this;
    const { stages } = this.overview;
    const here = stages.findIndex((stage) => stage.name === this.stageName);
    const distance = (/** @type {Stage} */ stage) => Math.abs(stages.indexOf(stage) - here);
    const listed = stages.filter((stage) => stage.kind === "ir").sort((a, b) => distance(a) - distance(b));
    for (const stage of listed) {
      if (showings === this.showings) await this.store.ask("pane", view, stage.name, against);
    }
  }

  /**
   * Lights up the relatives of something, and tells the cell's editor.
   * @param {Choice | null} selection
   * @param {Row | null} cursor
   */
  select(selection, cursor = null) {
    this.highlight(selection, cursor);
    const lines = (selection?.lines ?? [])
      .map((i) => this.overview.source[i])
      .map(({ file, line }) => ({ file, line }));
    this.node.dispatchEvent(
      new CustomEvent("tileworkbench:selected", { detail: { lines }, bubbles: true, composed: true }),
    );
  }

  /** @param {{file?: string, line: number}} place */
  selectFromEditor({ file, line }) {
    const rows = this.overview.source;
    const index = rows.findIndex((row) => row.line === line && row.file === (file ?? rows[0].file));
    if (this.isOpen) this.highlight(index < 0 ? null : this.source.choice(index), null);
  }

  /**
   * @param {Choice | null} selection
   * @param {Row | null} cursor
   */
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
    const { filename, html, error } = await this.wait(this.store.ask("page", this.view, this.against));
    if (filename && html) download(filename, html);
    else this.refuse(error);
  }
}
