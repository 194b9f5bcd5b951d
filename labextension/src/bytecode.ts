/** Opens Tile IR bytecode files. The server decodes them; the browser loads their bytes only to copy them. */

import { ILayoutRestorer, JupyterFrontEnd } from '@jupyterlab/application';
import { Dialog, IThemeManager, InputDialog, WidgetTracker, showDialog, showErrorMessage } from '@jupyterlab/apputils';
import { URLExt } from '@jupyterlab/coreutils';
import { ABCWidgetFactory, DocumentRegistry, DocumentWidget, TextModelFactory } from '@jupyterlab/docregistry';
import { Contents, ServerConnection } from '@jupyterlab/services';
import { Widget } from '@lumino/widgets';

import { element } from './dom';
import { tileIcon } from './icon';

const FILE_TYPE = 'tile-ir-bytecode';
const FACTORY = 'Tile IR Bytecode';

/** A model that stays empty: with no file format, JupyterLab fetches no content. */
class UnloadedModelFactory extends TextModelFactory {
  override get name(): string {
    return FILE_TYPE;
  }

  override get fileFormat(): Contents.FileFormat {
    return null;
  }

  override createNew(options?: DocumentRegistry.IModelOptions<never>): DocumentRegistry.ICodeModel {
    const model = super.createNew(options);
    model.readOnly = true;
    return model;
  }
}

class BytecodeView extends Widget {
  private readonly frame = element('iframe', '');

  constructor(
    private readonly context: DocumentRegistry.Context,
    private readonly server: ServerConnection.ISettings,
    private readonly themes: IThemeManager | null
  ) {
    super();
    this.addClass('tw-bytecode');
    this.frame.sandbox.add('allow-scripts', 'allow-downloads');
    this.frame.addEventListener('load', () => this.sendTheme());
    themes?.themeChanged.connect(this.sendTheme, this);
    void this.reload();
  }

  async reload(): Promise<void> {
    const path = this.context.localPath;
    try {
      await this.load(path);
    } catch (error) {
      const message = `Cannot show ${path}: ${(error as Error).message}`;
      this.node.replaceChildren(element('p', 'tw-bytecode-failure', message));
    }
  }

  private async load(path: string): Promise<void> {
    const url = URLExt.join(this.server.baseUrl, 'tileworkbench/bytecode') + URLExt.objectToQueryString({ path });
    const response = await ServerConnection.makeRequest(url, {}, this.server);
    if (!response.headers.get('Content-Type')?.includes('json')) {
      throw new Error('run `jupyter server extension enable tileworkbench.notebook.server` and restart JupyterLab.');
    }
    if (!response.ok) {
      throw await ServerConnection.ResponseError.create(response);
    }
    this.frame.title = `Bytecode of ${path}`;
    this.frame.srcdoc = ((await response.json()) as { page: string }).page;
    this.node.replaceChildren(this.frame);
  }

  private sendTheme(): void {
    const dark = this.themes?.theme && !this.themes.isLight(this.themes.theme);
    this.frame.contentWindow?.postMessage({ theme: dark ? 'dark' : 'light' }, '*');
  }
}

/** Save As, for a document whose model holds no content. JupyterLab then opens the copy. */
async function saveCopy(contents: Contents.IManager, path: string): Promise<boolean> {
  const { value: target } = await InputDialog.getText({ title: 'Save File As…', text: path, okLabel: 'Save' });
  if (!target || target === path) {
    return false;
  }
  const exists = await contents.get(target, { content: false }).then(Boolean, () => false);
  if (exists) {
    const { button } = await showDialog({
      title: 'File Overwrite?',
      body: `"${target}" already exists. Do you want to replace it?`,
      buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: 'Overwrite' })]
    });
    if (!button.accept) {
      return false;
    }
  }
  try {
    const file = await contents.get(path, { type: 'file', format: 'base64', content: true });
    await contents.save(target, { type: 'file', format: 'base64', content: file.content as string });
    return true;
  } catch (error) {
    await showErrorMessage(`Cannot save ${target}`, error as Error);
    return false;
  }
}

class BytecodeViewFactory extends ABCWidgetFactory<DocumentWidget> {
  constructor(
    private readonly app: JupyterFrontEnd,
    private readonly themes: IThemeManager | null
  ) {
    super({ name: FACTORY, modelName: FILE_TYPE, fileTypes: [FILE_TYPE], defaultFor: [FILE_TYPE], readOnly: true });
  }

  protected createNewWidget(context: DocumentRegistry.Context): DocumentWidget {
    const { contents, serverSettings } = this.app.serviceManager;
    const content = new BytecodeView(context, serverSettings, this.themes);
    // A context saves and reloads its model, which is empty here. Ctrl+S reaches read-only documents too.
    const revert = context.revert.bind(context);
    context.save = () => Promise.resolve();
    context.saveAs = () => saveCopy(contents, context.path);
    context.revert = () => revert().then(() => (content.isDisposed ? undefined : content.reload()));
    const widget = new DocumentWidget({ content, context });
    widget.title.icon = tileIcon;
    return widget;
  }
}

export function addBytecodeViewer(
  app: JupyterFrontEnd,
  themes: IThemeManager | null,
  restorer: ILayoutRestorer | null
): void {
  const factory = new BytecodeViewFactory(app, themes);
  app.docRegistry.addFileType({
    name: FILE_TYPE,
    displayName: 'Tile IR bytecode',
    extensions: ['.tileirbc', '.tilebc', '.bytecode'],
    fileFormat: 'base64',
    icon: tileIcon
  });
  app.docRegistry.addModelFactory(new UnloadedModelFactory());
  app.docRegistry.addWidgetFactory(factory);

  const tracker = new WidgetTracker<DocumentWidget>({ namespace: FILE_TYPE });
  factory.widgetCreated.connect((_, widget) => {
    widget.context.pathChanged.connect(() => void tracker.save(widget), widget);
    void tracker.add(widget);
  });
  void restorer?.restore(tracker, {
    command: 'docmanager:open',
    args: ({ context }) => ({ path: context.path, factory: FACTORY }),
    name: ({ context }) => context.path
  });
}
