// The anywidget entry point: answers come with the widget's state where they can, and else from the kernel.
import { App } from "./app.js";

/** @type {Trouble} */
const GONE = {
  error: "The notebook's kernel has stopped since this was compiled. Run the cell again to see it.",
  gone: true,
};

/**
 * @template T
 * @param {DataView<ArrayBuffer>} bytes
 * @returns {Promise<T>}
 */
function unpack(bytes) {
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

/** The answers that have come from the kernel, and the requests that it has yet to answer. */
class KernelStore {
  /** @type {Map<string, Promise<Trouble>>} */
  answers = new Map();
  /** @type {Map<string, (answer: Trouble) => void>} */
  waiting = new Map();
  /** @type {Set<unknown>} */
  forgotten = new Set();
  live = true;

  /** @param {WidgetModel} model */
  constructor(model) {
    this.model = model;
    model.on("msg:custom", ({ key }, [bytes]) => {
      void unpack(bytes).then((/** @type {Trouble} */ answer) => this.receive(key, answer));
    });
  }

  /** @type {Store["ask"]} */
  ask = (...request) => {
    const key = JSON.stringify(request);
    if (!this.answers.has(key) && this.live) {
      this.answers.set(key, new Promise((resolve) => this.waiting.set(key, resolve)));
      this.model.send({ key, request });
    }
    return /** @type {Promise<never>} */ (this.answers.get(key) ?? Promise.resolve(GONE));
  };

  catalog = () => ({ ...this.model.get("catalog"), live: this.live });

  /** @param {number} view */
  forget = (view) => {
    this.forgotten.add(view);
    for (const key of this.answers.keys()) {
      /** @type {unknown} */
      const request = JSON.parse(key);
      if (Array.isArray(request) && request.includes(view)) this.answers.delete(key);
    }
  };

  /**
   * @param {string} key
   * @param {Trouble} answer
   */
  receive(key, answer) {
    if (!this.answers.has(key)) this.answers.set(key, Promise.resolve(answer));
    this.waiting.get(key)?.(answer);
    this.waiting.delete(key);
    if (answer.retry) this.answers.delete(key);
  }

  async preload() {
    const packed = this.model.get("preloaded");
    /** @type {[unknown[], Trouble][]} */
    const answers = packed.byteLength ? await unpack(packed) : [];
    for (const [request, answer] of answers) {
      if (!this.forgotten.has(request[1])) this.receive(JSON.stringify(request), answer);
    }
  }

  /** What has been answered stays; all else is refused from now on. */
  disconnect() {
    this.live = false;
    for (const key of this.waiting.keys()) this.receive(key, GONE);
  }
}

/** @param {{model: WidgetModel, el: HTMLElement}} widget */
async function render({ model, el: host }) {
  const store = new KernelStore(model);
  await store.preload();
  const app = new App(store);
  const update = () => void store.preload().then(() => app.refresh());
  const disconnect = () => {
    store.disconnect();
    app.refresh();
  };
  model.on("change:catalog", update);
  // Widgets hear of a restart. The JupyterLab extension also tells of a kernel that died or was shut down.
  model.on("comm_live_update", disconnect);
  app.node.addEventListener("tileworkbench:disconnected", disconnect);
  host.classList.add("twx-host");
  host.append(app.node);
  update();
}

export default { render };
