// The listing of the current stage, with its toolbar, search, tooltip and status line.
import { describeRow, describeSelection, describeStage } from "./describe.js";
import { copy, download, el, fill, icon, iconButton, targetOf } from "./dom.js";
import { heatOf } from "./heat.js";
import { LayoutPanel } from "./layouts.js";
import { VirtualList } from "./list.js";
import { isMachineCode } from "./rail.js";
import { drawRow, isRelated, matches, visibleRows } from "./rows.js";

/** @import { App } from "./app.js" */

/** @type {(label: string, title: string, onclick: () => void) => HTMLElement} */
const toggle = (label, title, onclick) => el("button.twx-toggle", { title, onclick }, label);

export class PaneView {
  /** @type {Pane | null} */
  pane = null;
  /** @type {Row | null} */
  cursor = null;
  /** @type {RegExp | null} */
  grammar = null;
  /** @type {Set<Row>} The collapsed rows that the user has opened. */
  opened = new Set();
  query = "";
  wantsDiff = false;
  fold = true;
  /** The largest share of the time that a listed row has. */
  hottest = 0;

  fullButton = toggle("Full", "Show every line (d)", () => this.setDiff(false));
  diffButton = toggle("Diff", "Show what changed (d)", () => this.setDiff(true));
  modes = el("span.twx-segments", {}, this.fullButton, this.diffButton);
  foldButton = toggle("Assumptions", "Fold or unfold assumptions and parameters (a)", () =>
    this.toggleFold(),
  );
  hotButton = toggle("Hottest", "Go to the row that takes most time, then to the next (h)", () =>
    this.nextHot(),
  );
  search = /** @type {HTMLInputElement} */ (
    el("input", { type: "search", placeholder: "Search", "aria-label": "Search", oninput: () => this.find() })
  );
  found = el("span.twx-found");
  copyButton = iconButton("copy", "Copy", () => this.copyText());
  downloadButton = iconButton("download", "Download", () => this.downloadFile());

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    /** @type {VirtualList} */
    this.list = new VirtualList((row) => drawRow(row, this, app.selection));
    /** @type {LayoutPanel} */
    this.layouts = new LayoutPanel(app.catalog.lanes, (row) => this.choose(row));
    this.heading = el("strong.twx-stage-title");
    this.about = el("div.twx-about");
    this.sections = el("div.twx-sections");
    this.message = el("div.twx-message");
    this.ticks = el("div.twx-ticks");
    this.tooltip = el("div.twx-tooltip", { role: "tooltip", hidden: true });
    this.status = el("div.twx-status", { role: "status" });
    this.node = el(
      "div.twx-pane",
      { role: "tabpanel" },
      this.buildToolbar(),
      this.about,
      this.sections,
      el("div.twx-listing", {}, this.list.node, this.ticks, this.message, this.layouts.node),
      this.tooltip,
    );
    this.list.node.addEventListener(
      "click",
      (event) => getSelection()?.isCollapsed && this.choose(this.list.rowAt(event)),
    );
    this.list.node.addEventListener("mousemove", (event) => this.hover(event));
    for (const name of ["mouseleave", "scroll"]) {
      this.list.node.addEventListener(name, () => (this.tooltip.hidden = true));
    }
  }

  buildToolbar() {
    const search = el("label.twx-search", {}, this.search, this.found);
    const tools = el(
      "div.twx-tools",
      {},
      this.hotButton,
      this.modes,
      this.foldButton,
      search,
      this.copyButton,
      this.downloadButton,
    );
    return el("div.twx-toolbar", {}, this.heading, tools);
  }

  get diff() {
    return this.wantsDiff && Boolean(this.pane?.has_diff);
  }

  /**
   * Shows a pane, or with null says that it is on its way.
   * @param {Pane | null} pane
   */
  setPane(pane) {
    const keepsPlace = pane?.language === "ir" && this.pane?.language === "ir" && !this.diff;
    const pattern = pane?.language && this.app.catalog.grammars[pane.language];
    this.pane = pane;
    this.cursor = null;
    this.grammar = pattern ? new RegExp(pattern, "g") : null;
    this.opened.clear();
    this.tooltip.hidden = true;
    this.heading.textContent = this.app.stageName;
    this.node.dataset.stage = pane ? this.app.stageName : "";
    this.node.dataset.language = pane?.language ?? "";
    fill(this.about, describeStage(this.app, pane));
    fill(
      this.sections,
      (pane?.sections ?? []).map((section) => this.drawSection(section)),
    );
    this.layout();
    if (!keepsPlace) this.list.node.scrollTo(0, 0);
    if (pane?.top) this.list.top = pane.top;
    if (pane?.focus != null) this.list.reveal(pane.focus);
    this.revealSelection();
  }

  /** @param {Section} section */
  drawSection({ name, size, row }) {
    const onclick = () => {
      this.list.top = this.indexOf(this.pane?.rows[row]);
    };
    const node = el(
      "button.twx-section",
      { title: `${name}: ${size} bytes`, onclick },
      name,
      el("i", {}, ` ${size}`),
    );
    node.style.flexGrow = String(size);
    return node;
  }

  /** Decides which rows are listed and what the toolbar offers. */
  layout() {
    const { pane, diff } = this;
    const isPinned = (/** @type {Row} */ row) => this.opened.has(row) || matches(row, this.query);
    const unchanged = diff && !pane?.rows.some((row) => row.sign);
    const rows = pane && !unchanged ? visibleRows(pane.rows, { diff, fold: this.fold, isPinned }) : [];
    const longest = rows.reduce((most, row) => Math.max(most, row.text.length), 0);
    this.list.setRows(
      rows,
      longest + (this.app.overview.profile ? 8 : 0) + (pane?.language === "bytecode" ? 48 : 12),
    );
    this.node.classList.toggle("is-diff", diff);
    this.hottest = rows.reduce((most, row) => Math.max(most, heatOf(row)), 0);
    this.hotButton.hidden = !this.hottest;
    this.modes.hidden = !pane?.has_diff;
    this.fullButton.ariaPressed = String(!diff);
    this.diffButton.ariaPressed = String(diff);
    this.foldButton.hidden = !pane?.rows.some((row) => row.assumption || row.brief);
    this.foldButton.ariaPressed = String(!this.fold);
    this.copyButton.toggleAttribute("disabled", !pane?.rows.length);
    this.downloadButton.toggleAttribute("disabled", !pane?.rows.length || !pane.filename);
    const waiting = isMachineCode(this.app.stage)
      ? `${this.app.overview.assembler} is running`
      : "Waiting for the notebook's kernel";
    fill(this.message, !pane && el("span.twx-pending", {}, waiting), unchanged && pane?.same);
  }

  /** @param {Row | null | undefined} row */
  indexOf(row) {
    return row ? this.list.rows.indexOf(row) : -1;
  }

  /**
   * The positions of the listed rows that pass a test.
   * @param {(row: Row) => boolean} test
   */
  positions(test) {
    return this.list.rows.flatMap((row, i) => ((row.hidden ? row.hidden.some(test) : test(row)) ? i : []));
  }

  /** The positions of the selection's relatives; if some were written on its own line, only those. */
  nearestRelatives() {
    const { selection } = this.app;
    const own = this.positions(
      (row) => isRelated(row, selection) && row.lines?.[0] === selection?.lines?.[0],
    );
    return own.length ? own : this.positions((row) => isRelated(row, selection));
  }

  revealSelection() {
    const related = this.nearestRelatives();
    const { top, pageSize } = this.list;
    if (related.length && !related.some((i) => i >= top && i < top + pageSize)) this.list.reveal(related[0]);
    this.draw();
  }

  draw() {
    const { app, list } = this;
    const related = this.positions((row) => isRelated(row, app.selection));
    const hits = this.query ? this.positions((row) => matches(row, this.query)) : [];
    const place = hits.indexOf(this.indexOf(this.cursor)) + 1;
    this.found.textContent = this.query ? `${place ? `${place}/` : ""}${hits.length}` : "";
    const marks = list.rows.length > list.pageSize ? (this.query ? hits : related) : [];
    const percents = new Set(marks.map((i) => Math.floor((100 * i) / list.rows.length)));
    fill(
      this.ticks,
      [...percents].map((percent) => el("i", { style: `top: ${percent}%` })),
    );
    const shown = this.pane?.rows.filter((row) => this.diff || row.sign !== "-") ?? [];
    const count = shown.filter((row) => isRelated(row, app.selection)).length;
    fill(this.status, describeSelection(app, this.pane, this.cursor, count));
    list.draw();
    const tiles = this.diff ? [] : list.rows.filter((row) => row.tile);
    this.layouts.show(
      tiles,
      tiles.length ? (this.cursor ?? list.rows[this.nearestRelatives()[0]]) : undefined,
    );
  }

  /** @param {Row | undefined} row */
  choose(row) {
    if (!row) return;
    if (row.hidden) {
      row.hidden.forEach((inner) => this.opened.add(inner));
      this.layout();
      row = row.hidden[0];
    }
    this.list.reveal(this.list.rows.indexOf(row));
    this.app.select(row, row);
  }

  /**
   * Moves the cursor by a number of rows, passing over collapsed ones.
   * @param {number} distance
   */
  step(distance) {
    const rows = this.list.rows.filter((row) => !row.hidden);
    const from = this.cursor
      ? rows.indexOf(this.cursor)
      : rows.findIndex((row) => isRelated(row, this.app.selection));
    this.choose(rows[Math.max(0, Math.min(rows.length - 1, from + distance))]);
  }

  /**
   * Moves to the next or previous match of the search or, with none, relative of the selection.
   * @param {number} direction
   */
  next(direction) {
    const hits = this.positions((row) =>
      this.query ? matches(row, this.query) : isRelated(row, this.app.selection),
    );
    const from = this.indexOf(this.cursor);
    const index =
      direction > 0
        ? (hits.find((i) => i > from) ?? hits[0])
        : (hits.findLast((i) => i < from) ?? hits.at(-1));
    if (index === undefined) return;
    if (this.query) return this.choose(this.list.rows[index]);
    this.cursor = this.list.rows[index];
    this.list.reveal(index);
    this.draw();
  }

  /** Moves to the row that takes the next most time after the cursor's. */
  nextHot() {
    const hot = this.list.rows.filter(heatOf).sort((a, b) => heatOf(b) - heatOf(a));
    this.choose(hot[(hot.findIndex((row) => row === this.cursor) + 1) % hot.length]);
  }

  find() {
    this.query = this.search.value.toLowerCase();
    this.layout();
    const [first] = this.positions((row) => matches(row, this.query));
    if (first !== undefined) this.list.reveal(first);
    this.draw();
  }

  /** @param {boolean} diff */
  setDiff(diff) {
    this.wantsDiff = diff;
    this.layout();
    this.revealSelection();
  }

  toggleFold() {
    this.fold = !this.fold;
    this.opened.clear();
    this.layout();
    this.draw();
  }

  /** @param {MouseEvent} event */
  hover(event) {
    const row = this.list.rowAt(event);
    const piece = targetOf(event, ".twx-code > *, .twx-byte, .twx-heat");
    const field = Number(targetOf(event, "[data-field]")?.dataset.field);
    const content = row && piece ? describeRow(this.pane, row, field) : [];
    const { tooltip } = this;
    fill(tooltip, content).hidden = content.length === 0;
    if (tooltip.hidden || !piece) return;
    const [box, line] = [this.node.getBoundingClientRect(), piece.getBoundingClientRect()];
    const below = line.bottom + tooltip.offsetHeight + 8 < box.bottom;
    tooltip.style.left = `${Math.max(4, Math.min(event.clientX - box.left, box.width - tooltip.offsetWidth - 16))}px`;
    tooltip.style.top = `${(below ? line.bottom + 6 : line.top - tooltip.offsetHeight - 6) - box.top}px`;
  }

  /** @param {boolean} diff */
  text(diff) {
    const line = (/** @type {Row} */ { sign, label, fields, text }) => {
      const bytes = fields?.map((field) => field[0]).join(" ");
      return (diff ? (sign ?? " ") : "") + (fields ? `${label}  ${bytes?.padEnd(23)}  ` : "") + text;
    };
    return (this.pane?.rows ?? [])
      .filter((row) => diff || row.sign !== "-")
      .map((row) => `${line(row)}\n`)
      .join("");
  }

  copyText() {
    copy(this.text(this.diff), this.node);
    fill(this.copyButton, icon("done"));
    setTimeout(() => fill(this.copyButton, icon("copy")), 1200);
  }

  downloadFile() {
    const { filename = "", data } = this.pane ?? {};
    const bytes = data !== undefined && Uint8Array.from(atob(data), (c) => c.charCodeAt(0));
    download(filename, bytes || this.text(false));
  }
}
