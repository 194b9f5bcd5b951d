// The entry point of the self-contained page, which carries all its answers.
import { App } from "./app.js";

/** @type {unknown} */
const carried = JSON.parse(document.getElementById("twx-data")?.textContent ?? "");
const { catalog, answers } = /** @type {{catalog: Catalog, answers: [unknown[], object][]}} */ (carried);
const byRequest = new Map(answers.map(([request, answer]) => [JSON.stringify(request), answer]));

/** @type {Store["ask"]} */
const ask = (...request) =>
  Promise.resolve(byRequest.get(JSON.stringify(request)) ?? { error: "This page does not hold that view." });

document.body.append(new App({ ask, catalog: () => catalog }).node);

// A host that shows the page in a frame passes on its theme.
addEventListener("message", (/** @type {MessageEvent<{theme?: string} | null>} */ { data }) => {
  if (data?.theme) document.documentElement.dataset.twxTheme = data.theme;
});
