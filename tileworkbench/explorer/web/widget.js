// The anywidget entry point: answers come with the widget's state where they can, and else from the kernel.
import { App } from "./app.js";

async function unpack(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

function render({ model, el: host }) {
  const answers = new Map();
  const waiting = new Map();

  const ask = (request) => {
    const key = JSON.stringify(request);
    if (!answers.has(key)) {
      answers.set(key, new Promise((resolve) => waiting.set(key, resolve)));
      model.send({ key, request });
    }
    return answers.get(key);
  };
  const receive = (key, answer) => {
    if (!answers.has(key)) answers.set(key, Promise.resolve(answer));
    waiting.get(key)?.(answer);
    waiting.delete(key);
    if (answer.retry) answers.delete(key);
  };

  const forgotten = new Set();
  const forget = (view) => {
    forgotten.add(view);
    for (const key of answers.keys()) if (JSON.parse(key).includes(view)) answers.delete(key);
  };

  let app;
  const update = async () => {
    const preloaded = model.get("preloaded");
    if (preloaded.byteLength) {
      for (const [request, answer] of await unpack(preloaded)) {
        if (!forgotten.has(request[1])) receive(JSON.stringify(request), answer);
      }
    }
    if (app) return app.refresh();
    app = new App({ ask, forget, catalog: () => model.get("catalog") });
    host.append(app.node);
  };
  model.on("msg:custom", async ({ key }, [bytes]) => receive(key, await unpack(bytes)));
  model.on("change:catalog", update);
  host.classList.add("twx-host");
  return update();
}

export default { render };
