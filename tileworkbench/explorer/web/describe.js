// Words about what is shown: a stage's account of itself, the tooltip of a row, and the status line.
import { el } from "./dom.js";

/** @import { App } from "./app.js" */

/**
 * @param {App} app
 * @param {Note} note
 */
function drawRemark(app, note) {
  const lines = note.row === undefined ? [] : [note.row];
  const where = app.overview.source[lines[0]]?.where;
  return el(
    "button.twx-remark",
    { onclick: () => app.select({ lines, picks: note.picks }) },
    el(`span.twx-kind.is-${note.kind}`, {}, note.kind),
    el("span.twx-remark-text", {}, note.message),
    where && el("span.twx-where", {}, where),
  );
}

/**
 * What the stage is for, what it did and why it declined; or how the two compilations differ there.
 * @param {App} app
 * @param {Pane | null} pane
 */
export function describeStage(app, pane) {
  const { stage, overview } = app;
  if (!stage) return [];
  const notes = overview.notes.filter((note) => note.stage === stage.name && note.level !== "error");
  const compared = pane?.legend && [
    el("span.twx-legend.twx-removed", {}, `− ${pane.legend[0]}`),
    el("span.twx-legend.twx-added", {}, `+ ${pane.legend[1]}`),
  ];
  const error = pane?.error ?? (stage.status === "failed" && overview.error);
  const remarks = compared ? [] : notes.map((note) => drawRemark(app, note));
  const outcome = el("span.twx-outcome", {}, pane?.outcome ?? stage.outcome);
  return [
    el("p.twx-purpose", {}, compared || `${stage.purpose} `, outcome),
    error && el("pre.twx-failure", { role: "alert" }, error),
    remarks.length > 0 && el("div.twx-remarks", {}, remarks),
  ];
}

/**
 * The meaning and type of a row's op, or the field that one of its bytes belongs to.
 * @param {Pane | null} pane
 * @param {Row} row
 * @param {number} field
 */
export function describeRow(pane, row, field) {
  const [bytes, name, value] = row.fields?.[field] ?? [];
  if (!row.op && !name && !row.why) return [];
  const history = [row.where, row.rule && `made by ${row.rule}`].filter(Boolean).join(" · ");
  return [
    name && el("div", {}, el("b", {}, name), value && ` = ${value}`, el("span.twx-where", {}, bytes)),
    row.op && el("div", {}, el("b.twx-op", {}, row.op), row.type && el("span.twx-type", {}, ` ${row.type}`)),
    row.op && el("div.twx-meaning", {}, pane?.meanings?.[row.op]),
    row.why && el("div.twx-why", {}, row.why),
    history && el("div.twx-history", {}, history),
  ];
}

/**
 * @param {App} app
 * @param {Pane | null} pane
 * @param {Row | null} cursor
 */
function describeCursor(app, pane, cursor) {
  if (cursor?.op) {
    const type = cursor.type && el("span.twx-type", {}, ` ${cursor.type}`);
    return [el("b.twx-op", {}, cursor.op), type, `   ${cursor.why ?? pane?.meanings?.[cursor.op]}`];
  }
  const line = app.overview.source[app.selection?.lines?.[0] ?? -1];
  return line
    ? [`${line.where}   `, el("span.twx-quote", {}, line.text.trim())]
    : (cursor?.why ?? "This line has no source of its own.");
}

/**
 * @param {App} app
 * @param {Pane | null} pane
 * @param {Row | null} cursor
 * @param {number} count
 */
export function describeSelection(app, pane, cursor, count) {
  if (!app.selection) {
    const keys = Object.entries({ "← →": "stages", "↑ ↓": "lines", "/": "search" });
    const hints = keys.flatMap(([key, use]) => [el("kbd", {}, key), use]);
    return el("span.twx-hint", {}, "Choose a line to follow it through every stage.", hints);
  }
  return [
    el("span.twx-chosen", {}, describeCursor(app, pane, cursor)),
    el("span.twx-count", {}, `${count ? count.toLocaleString("en") : "none"} related in ${app.stageName}`),
  ];
}
