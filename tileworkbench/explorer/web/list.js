// A scrolling list that keeps only the visible rows in the document, so its cost does not grow with the kernel.
import { el, fill, targetOf } from "./dom.js";

const ROW_HEIGHT = 20;
const OVERSCAN = 5;

export class VirtualList {
  /** @param {(row: Row) => HTMLElement} renderRow */
  constructor(renderRow) {
    this.renderRow = renderRow;
    /** @type {Row[]} */
    this.rows = [];
    this.first = 0;
    this.window = el("div.twx-window");
    this.canvas = el("div.twx-canvas", {}, this.window);
    this.node = el("div.twx-list", { tabindex: 0, role: "listbox", "aria-label": "Listing" }, this.canvas);
    this.node.addEventListener("scroll", () => this.cover());
    new ResizeObserver(() => this.cover()).observe(this.node);
  }

  /**
   * `width` is that of the longest row, in characters.
   * @param {Row[]} rows
   * @param {number} width
   */
  setRows(rows, width) {
    this.rows = rows;
    this.canvas.style.height = `${rows.length * ROW_HEIGHT + 8}px`;
    this.canvas.style.width = `${width}ch`;
  }

  get top() {
    return Math.floor(this.node.scrollTop / ROW_HEIGHT);
  }

  set top(index) {
    this.node.scrollTop = index * ROW_HEIGHT;
  }

  get pageSize() {
    return Math.floor(this.node.clientHeight / ROW_HEIGHT);
  }

  /**
   * Scrolls a row into view: just enough for a neighbour, and to the upper third for a distant one.
   * @param {number} index
   */
  reveal(index) {
    const { top, pageSize } = this;
    if (index > top && index < top + pageSize) return;
    if (index === top + pageSize) this.top = top + 1;
    else if (index === top || index === top - 1) this.top = index;
    else this.top = index - Math.floor(pageSize / 3);
  }

  /** Draws again if a row in view is missing. */
  cover() {
    const end = Math.min(this.rows.length, this.top + this.pageSize + 2);
    if (this.top < this.first || end > this.first + this.window.childElementCount) this.draw();
  }

  draw() {
    this.first = Math.max(0, this.top - OVERSCAN);
    const visible = this.rows.slice(this.first, this.first + this.pageSize + 2 * OVERSCAN);
    this.window.style.top = `${this.first * ROW_HEIGHT}px`;
    fill(
      this.window,
      visible.map((row, offset) => {
        const node = this.renderRow(row);
        node.dataset.index = String(this.first + offset);
        return node;
      }),
    );
  }

  /**
   * The row under a mouse event, if any.
   * @param {Event} event
   * @returns {Row | undefined}
   */
  rowAt(event) {
    return this.rows[Number(targetOf(event, "[data-index]")?.dataset.index)];
  }
}
