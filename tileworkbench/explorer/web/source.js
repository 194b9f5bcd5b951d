// The kernel's Python source, with errors, remarks and resources under the lines they concern.
import { el, fill, targetOf } from "./dom.js";
import { drawHeat, heatOf } from "./heat.js";
import { isMachineCode } from "./rail.js";

/** @import { App } from "./app.js" */

const SEVERITY = ["error", "warning", "info"];

/** @param {Note} note */
function drawNote(note) {
  return el(
    `div.twx-note.is-${note.level}`,
    {},
    el("span.twx-note-stage", {}, note.stage),
    note.message,
    note.advice && el("div.twx-advice", {}, note.advice),
  );
}

/**
 * @param {App} app
 * @param {SourceRow} row
 * @param {number} index
 * @param {Note[]} notes
 */
function drawLine(app, row, index, notes) {
  if (!row.line) return [el("div.twx-source-heading", {}, row.text)];
  const related = Boolean(app.selection?.lines?.includes(index));
  const worst = SEVERITY.find((level) => notes.some((note) => note.level === level));
  const node = el(
    "div.twx-row",
    { role: "option", "aria-selected": String(related), "data-line": row.line, "data-index": index },
    el("span.twx-gutter", {}, worst && el(`span.twx-marker.is-${worst}`), row.label),
    drawHeat(row, Math.max(...app.overview.source.map(heatOf))),
    el(
      "span.twx-code",
      {},
      row.tokens.map(([kind, text]) => (kind ? el(`span.twx-${kind}`, {}, text) : text)),
    ),
  );
  node.classList.toggle("is-related", related);
  // Notes stay behind their marker until their line is chosen or their stage is shown.
  const machine = isMachineCode(app.stage);
  const assembled = machine ? (app.backend?.notes ?? []) : [];
  const open = notes.filter((note) => related || note.level !== "info" || assembled.includes(note));
  const time = related && row.why && drawNote({ level: "warning", stage: "profile", message: row.why });
  return [node, time, ...open.map(drawNote)];
}

export class SourceView {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.node = el("div.twx-source", { tabindex: 0, role: "listbox", "aria-label": "Source" });
    this.node.addEventListener("click", (event) => {
      const row = targetOf(event, "[data-index]");
      if (row && getSelection()?.isCollapsed) this.choose(Number(row.dataset.index));
    });
  }

  /**
   * @param {number | undefined} index
   * @returns {HTMLElement | null}
   */
  row(index) {
    return this.node.querySelector(`[data-index="${index}"]`);
  }

  /** @param {number} index */
  choice(index) {
    return { lines: [index], picks: this.app.overview.source[index].picks };
  }

  /**
   * Selects a line, and keeps it under the pointer while notes open and close above it.
   * @param {number} index
   */
  choose(index) {
    const top = () => this.row(index)?.offsetTop ?? 0;
    const offset = top() - this.node.scrollTop;
    this.app.select(this.choice(index));
    this.node.scrollTop = top() - offset;
    this.reveal(index);
  }

  draw() {
    const { app } = this;
    // A rule that simply applied is listed with its pass, and would only crowd the source.
    const notes = [...app.overview.notes, ...(app.backend?.notes ?? [])].filter(
      (note) => note.kind !== "applied",
    );
    const lines = app.overview.source.map((row, i) =>
      drawLine(
        app,
        row,
        i,
        notes.filter((n) => n.row === i),
      ),
    );
    fill(this.node, el("div.twx-source-lines", {}, lines.flat()));
  }

  /**
   * Scrolls a row into view, and the first note under it.
   * @param {number | undefined} index
   */
  reveal(index) {
    const row = this.row(index);
    if (!row) return;
    const { scrollTop, clientHeight } = this.node;
    const next = row.nextElementSibling;
    const last = next instanceof HTMLElement && next.matches(".twx-note") ? next : row;
    const overhang = last.offsetTop + last.offsetHeight - scrollTop - clientHeight;
    if (row.offsetTop < scrollTop || overhang > 2 * row.offsetHeight) {
      this.node.scrollTop = row.offsetTop - 2 * row.offsetHeight;
    } else if (overhang > 0) this.node.scrollTop += overhang + 4;
  }

  /**
   * Chooses the next line with text above or below the chosen one.
   * @param {number} direction
   */
  step(direction) {
    const rows = this.app.overview.source;
    let index = (this.app.selection?.lines?.[0] ?? -1) + direction;
    while (rows[index] && !(rows[index].line && rows[index].text.trim())) index += direction;
    if (rows[index]) this.app.select(this.choice(index));
  }
}
