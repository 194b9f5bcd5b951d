// The rows of a listing: which are shown, which a selection lights up, and how one is drawn.
import { el } from "./dom.js";
import { drawHeat } from "./heat.js";

/** @import { PaneView } from "./pane.js" */

const CONTEXT = 2;

/**
 * Python has tagged each row with the choices that light it: see `Row.tags`.
 * @param {Row} row
 * @param {Choice | null} selection
 */
export function isRelated(row, selection) {
  return Boolean(row.tags?.some((tag) => selection?.picks?.includes(tag)));
}

/**
 * @param {Row} row
 * @param {string} query
 */
export function matches(row, query) {
  if (!query || row.hidden) return false;
  const bytes = row.fields?.map((field) => field[0]).join(" ") ?? "";
  return row.text.toLowerCase().includes(query) || bytes.includes(query);
}

/**
 * The rows to list. A diff collapses runs far from any change, and folding collapses assumptions, each
 * into one `{hidden}` row. Rows for which `isPinned` holds always stay.
 * @param {Row[]} rows
 * @param {{diff: boolean, fold: boolean, isPinned: (row: Row) => boolean}} options
 */
export function visibleRows(rows, { diff, fold, isPinned }) {
  if (!diff) rows = rows.filter((row) => row.sign !== "-");
  const nearChange = new Uint8Array(rows.length);
  rows.forEach((row, i) => row.sign && nearChange.fill(1, Math.max(0, i - CONTEXT), i + CONTEXT + 1));
  /** @type {Row[]} */
  const listed = [];
  rows.forEach((row, i) => {
    const folded = fold && row.assumption && !(diff && row.sign);
    const noun = diff ? "unchanged line" : "assumption";
    const collapsed = listed.at(-1)?.hidden;
    if (!(folded || (diff && !nearChange[i])) || isPinned(row)) listed.push(row);
    else if (collapsed) collapsed.push(row);
    else listed.push({ noun, hidden: [row], text: row.text.replace(/\S.*/, "") });
  });
  return listed;
}

/**
 * @param {string} text
 * @param {RegExp | null} grammar
 */
function highlight(text, grammar) {
  const nodes = [];
  let end = 0;
  for (const match of grammar ? text.matchAll(grammar) : []) {
    const kind = Object.entries(match.groups ?? {}).find(([, piece]) => piece !== undefined)?.[0];
    nodes.push(text.slice(end, match.index), el(`span.twx-${kind}`, {}, match[0]));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

/** @param {Row} row */
function drawBytes({ fields = [], depth = 0, title }) {
  /** @type {(spec: string, i: number, ...children: (Node | string)[]) => HTMLElement} */
  const tinted = (spec, i, ...children) => el(`${spec}.twx-tint${i % 4}`, { "data-field": i }, ...children);
  const notes = fields.map(
    ([, name, value], i) => name && tinted("span.twx-field", i, el("i", {}, name), value && ` ${value}`),
  );
  return [
    el(
      "span.twx-bytes",
      {},
      fields.map(([bytes], i) => bytes && tinted("span.twx-byte", i, bytes)),
    ),
    el("span.twx-code", {}, " ".repeat(depth), title && el("b", {}, title), notes),
  ];
}

/**
 * @param {Row} row
 * @param {PaneView} listing
 * @param {Choice | null} selection
 */
export function drawRow(row, { pane, grammar, diff, fold, cursor, query, hottest }, selection) {
  if (row.hidden) {
    const count = row.hidden.length;
    const label = el("span.twx-chip.twx-fold", {}, `${count} ${row.noun}${count > 1 ? "s" : ""}`);
    const node = el(
      "div.twx-row.is-gap",
      {},
      el("span.twx-gutter"),
      drawHeat(row, hottest),
      el("span.twx-code", {}, row.text, label),
    );
    node.classList.toggle(
      "is-related",
      row.hidden.some((inner) => isRelated(inner, selection)),
    );
    return node;
  }
  const text = row.brief && fold && row !== cursor && !matches(row, query) ? row.brief : row.text;
  const [from, to] = row.emphasis ?? [0, 0];
  const emphasis =
    diff && to > from && el("i.twx-emphasis", { style: `left: ${from}ch; width: ${to - from}ch` });
  const node = el(
    row.fields ? "div.twx-row.twx-hex-row" : "div.twx-row",
    { role: "option", "aria-selected": String(row === cursor), "data-sign": row.sign, "data-op": row.op },
    el("span.twx-gutter", {}, row.label, diff && el("span.twx-sign", {}, row.sign?.replace("-", "−"))),
    drawHeat(row, hottest),
    row.fields ? drawBytes(row) : el("span.twx-code", {}, highlight(text, grammar), emphasis),
  );
  node.classList.toggle("is-related", isRelated(row, selection));
  node.classList.toggle("is-culprit", row === pane?.rows[pane.focus ?? -1]);
  node.classList.toggle("is-match", matches(row, query));
  return node;
}
