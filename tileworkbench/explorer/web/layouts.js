// The layout view: which thread holds each element of a tile, and the memory that a warp touches for it.
import { el, fill, targetOf } from "./dom.js";

const WARP = 32;
const ROW_BYTES = 128;
const [LENS_ROWS, LENS_COLUMNS] = [8, 16];
const COLOURINGS = /** @type {const} */ (["Warp", "Lane", "Register"]);

/**
 * For each number from 0 up, the exclusive or of `first` with the entries of `bits` that it has set.
 * @param {number[]} bits
 */
function spanned(bits, first = 0) {
  return bits.reduce((numbers, bit) => [...numbers, ...numbers.map((number) => number ^ bit)], [first]);
}

/**
 * The first thread that holds each element, and its register; -1 for an element that is not held.
 * @param {TileLayout} tile
 */
function findHolders({ shape, threads, registers, origin }) {
  const size = shape.reduce((product, length) => product * length, 1);
  const holders = { threads: new Int32Array(size).fill(-1), registers: new Int32Array(size) };
  const offsets = spanned(registers);
  spanned(threads, origin).forEach((first, thread) => {
    if (holders.threads[first] >= 0) return;
    offsets.forEach((offset, register) => {
      holders.threads[first ^ offset] = thread;
      holders.registers[first ^ offset] = register;
    });
  });
  return holders;
}

export class LayoutPanel {
  /** @type {Row[]} */
  rows = [];
  /** @type {TileLayout | undefined} */
  tile;
  holders = { threads: new Int32Array(), registers: new Int32Array() };
  /** @type {(typeof COLOURINGS)[number]} */
  colouring = "Warp";
  /** The first element in the lens. */
  corner = 0;

  picker = /** @type {HTMLSelectElement} */ (el("select.twx-picker", { "aria-label": "Tile" }));
  modes = el("span.twx-segments");
  summary = el("p.twx-layout-words");
  map = /** @type {HTMLCanvasElement} */ (
    el("canvas.twx-map", { role: "img", "aria-label": "The whole tile" })
  );
  frame = el("i.twx-map-frame");
  mapTitle = el("figcaption");
  lens = el("div.twx-lens");
  holder = el("figcaption.twx-holder");
  memory = el("figure.twx-memory");

  /**
   * @param {string[]} colours One for each lane.
   * @param {(row: Row) => void} choose
   */
  constructor(colours, choose) {
    this.colours = colours;
    this.node = el(
      "div.twx-layouts",
      { hidden: true },
      el("div.twx-layout-tools", {}, this.picker, this.modes, this.summary),
      el(
        "div.twx-figures",
        {},
        el("figure.twx-whole", {}, this.mapTitle, el("div.twx-map-box", {}, this.map, this.frame)),
        el("figure.twx-near", {}, this.holder, this.lens),
        this.memory,
      ),
    );
    this.picker.addEventListener("change", () => choose(this.rows[this.picker.selectedIndex]));
    this.map.addEventListener("mousemove", ({ offsetX, offsetY }) => {
      const { width, height, clientWidth, clientHeight } = this.map;
      /** @type {(offset: number, cells: number, pixels: number) => number} */
      const cell = (offset, cells, pixels) =>
        Math.max(0, Math.min(cells - 1, Math.floor((offset * cells) / pixels)));
      const [row, column] = [cell(offsetY, height, clientHeight), cell(offsetX, width, clientWidth)];
      this.corner = (row - (row % LENS_ROWS)) * width + column - (column % LENS_COLUMNS);
      this.drawLens();
      this.point(row * width + column);
    });
    this.lens.addEventListener("mouseover", (event) =>
      this.point(Number(targetOf(event, "[data-element]")?.dataset.element ?? -1)),
    );
    for (const node of [this.map, this.lens]) node.addEventListener("mouseleave", () => this.point(-1));
  }

  /**
   * Draws the tile of one of `rows`. With none, the view is hidden.
   * @param {Row[]} rows
   * @param {Row | undefined} row
   */
  show(rows, row) {
    const tile = (row ?? rows.find((each) => each.tile === this.tile) ?? rows[0])?.tile;
    this.node.hidden = !tile;
    if (!tile || tile === this.tile) return;
    Object.assign(this, { rows, tile, holders: findHolders(tile), corner: tile.origin });
    if (this.colouring === "Warp" && 2 ** tile.threads.length <= WARP) this.colouring = "Lane";
    fill(
      this.picker,
      rows.map((each) => el("option", { selected: each.tile === tile }, each.tile?.title)),
    );
    fill(this.summary, tile.summary);
    this.map.width = tile.columns;
    this.map.height = this.holders.threads.length / tile.columns;
    this.drawMemory(tile.access);
    this.drawLens();
    this.colourBy(this.colouring);
  }

  /** @param {(typeof COLOURINGS)[number]} colouring */
  colourBy(colouring) {
    this.colouring = colouring;
    const drawButton = (/** @type {typeof colouring} */ name) =>
      el(
        "button.twx-toggle",
        { "aria-pressed": String(name === colouring), onclick: () => this.colourBy(name) },
        name,
      );
    fill(this.modes, COLOURINGS.map(drawButton));
    const wrapped = this.map.width === this.tile?.shape.at(-1) ? "" : `, ${this.map.width} to a row`;
    fill(this.mapTitle, `All by ${colouring.toLowerCase()}${wrapped}`);
    this.point(-1);
  }

  /**
   * Says who holds an element, and dims what other threads hold.
   * @param {number} element
   */
  point(element) {
    const { tile, holders, map } = this;
    const context = map.getContext("2d");
    if (!tile || !context) return;
    const thread = holders.threads[element] ?? -1;
    /** @type {(number: number, count: number) => string} */
    const spread = (number, count) => this.colours[(number * Math.max(WARP / count, 1)) % WARP];
    /** @type {(thread: number, register: number) => string} */
    const colourOf = (thread, register) => {
      if (this.colouring === "Lane") return this.colours[thread % WARP];
      if (this.colouring === "Register") return spread(register, 2 ** tile.registers.length);
      return spread(Math.floor(thread / WARP), Math.max(2 ** tile.threads.length / WARP, 1));
    };
    context.clearRect(0, 0, map.width, map.height);
    holders.threads.forEach((each, i) => {
      if (each < 0) return;
      context.globalAlpha = thread < 0 || each === thread ? 1 : 0.3;
      context.fillStyle = colourOf(each, holders.registers[i]);
      context.fillRect(i % map.width, Math.floor(i / map.width), 1, 1);
    });
    for (const node of this.node.querySelectorAll("[data-threads]")) {
      const threads = node.getAttribute("data-threads")?.split(",") ?? [];
      node.classList.toggle("is-dim", thread >= 0 && !threads.includes(String(thread)));
    }
    const index = tile.shape.map((length, axis) => {
      const stride = tile.shape.slice(axis + 1).reduce((product, each) => product * each, 1);
      return Math.floor(element / stride) % length;
    });
    const who = `warp ${Math.floor(thread / WARP)}, lane ${thread % WARP}, register ${holders.registers[element]}`;
    const held = `[${index.join(", ")}]: ${thread < 0 ? "moved in another step" : who}`;
    fill(this.holder, element < 0 ? "Close up: thread and register, coloured by lane" : held);
  }

  /** A few elements from `corner` on, with their threads and registers. */
  drawLens() {
    const { width, height } = this.map;
    const [top, left] = [Math.floor(this.corner / width), this.corner % width];
    const [rows, columns] = [Math.min(LENS_ROWS, height - top), Math.min(LENS_COLUMNS, width - left)];
    const cells = Array.from({ length: rows * columns }, (_, i) => {
      const element = this.corner + Math.floor(i / columns) * width + (i % columns);
      const thread = this.holders.threads[element];
      if (thread < 0) return el("span", { "data-element": element });
      const style = `background: ${this.colours[thread % WARP]}`;
      const register = el("i", {}, `r${this.holders.registers[element]}`);
      return el("span", { "data-element": element, "data-threads": thread, style }, String(thread), register);
    });
    fill(this.lens, cells).style.gridTemplateColumns = `repeat(${columns}, minmax(0, 34px))`;
    const percents = [top / height, left / width, rows / height, columns / width].map(
      (part) => `${100 * part}%`,
    );
    Object.assign(this.frame.style, {
      top: percents[0],
      left: percents[1],
      height: percents[2],
      width: percents[3],
    });
  }

  /** @param {Access | undefined} access */
  drawMemory(access) {
    this.memory.hidden = !access;
    if (!access) return;
    const isShared = access.memory === "shared";
    /** @type {(start: number, length: number) => string} */
    const place = (start, length) =>
      `left: ${(100 * start) / ROW_BYTES}%; width: ${(100 * length) / ROW_BYTES}%`;
    const drawSpan = (/** @type {Span} */ [start, length, lanes]) => {
      const where = `${isShared ? "bank" : "sector"} ${Math.floor(start / access.unit)}`;
      const style = `${place(start, length)}; background: ${this.colours[lanes[0]]}`;
      const title = `lane ${lanes.join(", ")}: ${length} bytes from ${where}`;
      return el(
        "b",
        { style, title, "data-threads": lanes.join() },
        length >= 8 && access.rows.length <= 12 && String(lanes[0]),
      );
    };
    const drawUnit = (/** @type {Span} */ [start]) =>
      el("i", { style: place(start - (start % access.unit), access.unit) });
    const rows = access.rows.flatMap(([label, spans], i) => [
      el("span", {}, i % Math.ceil(access.rows.length / 12) === 0 && label),
      el("div.twx-memory-row", {}, spans.map(drawUnit), spans.map(drawSpan)),
    ]);
    const style = `--twx-units: ${ROW_BYTES / access.unit}; --twx-rows: ${access.rows.length}`;
    fill(
      this.memory,
      el(
        "figcaption",
        {},
        `One instruction of warp 0, on ${isShared ? "the 32 banks" : "lines of 4 sectors"}`,
      ),
      el("div.twx-memory-rows", { style }, rows),
      el(`p.twx-layout-words.is-${access.cost > access.least ? "warning" : "fine"}`, {}, access.summary),
    );
  }
}
