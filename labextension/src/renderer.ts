/** Shows an explorer's static form, and swaps the widget in only if its kernel still has it. */

import { IRenderMime, IRenderMimeRegistry } from '@jupyterlab/rendermime';
import { Panel } from '@lumino/widgets';

const EXPLORER = 'application/vnd.tileworkbench.explorer+json';
const WIDGET = 'application/vnd.jupyter.widget-view+json';
/** Lower wins; ipywidgets registers itself at -10. */
const RANK = -20;

class ExplorerOutput extends Panel implements IRenderMime.IRenderer {
  private observer?: MutationObserver;

  constructor(private readonly registry: IRenderMimeRegistry) {
    super();
    this.addClass('tw-output');
  }

  async renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    this.clear();
    const still = this.registry.createRenderer('text/html');
    this.addWidget(still);
    await still.renderModel(model);
    if (this.isDisposed || !(WIDGET in model.data) || !this.registry.getFactory(WIDGET)) {
      return;
    }
    const live = this.registry.createRenderer(WIDGET);
    live.addClass('tw-waiting');
    this.addWidget(live);
    this.observer = new MutationObserver(() => {
      if (live.node.querySelector('.tw-explorer, .tw-live')) {
        this.observer?.disconnect();
        live.removeClass('tw-waiting');
        still.dispose();
      }
    });
    this.observer.observe(live.node, { childList: true, subtree: true, attributeFilter: ['class'] });
    // With no kernel this never settles, so it is not awaited.
    void live.renderModel(model);
  }

  override dispose(): void {
    this.clear();
    super.dispose();
  }

  private clear(): void {
    this.observer?.disconnect();
    [...this.widgets].forEach(widget => widget.dispose());
  }
}

/** Each notebook has its own registry, which knows that notebook's widgets. */
export function addExplorerRenderer(registry: IRenderMimeRegistry): void {
  // Untrusted notebooks skip unsafe renderers, and show the sanitised HTML.
  const factory = { safe: false, mimeTypes: [EXPLORER], createRenderer: () => new ExplorerOutput(registry) };
  registry.addFactory(factory, RANK);
}
