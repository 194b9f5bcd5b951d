/** Opens Tile IR bytecode files. The server decodes them; the browser never loads their bytes. */

import { IThemeManager } from '@jupyterlab/apputils';
import { URLExt } from '@jupyterlab/coreutils';
import { ABCWidgetFactory, DocumentRegistry, DocumentWidget, TextModelFactory } from '@jupyterlab/docregistry';
import { Contents, ServerConnection } from '@jupyterlab/services';
import { Widget } from '@lumino/widgets';

import { element } from './dom';
import { tileIcon } from './icon';

const FILE_TYPE = 'tile-ir-bytecode';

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
    path: string,
    private readonly server: ServerConnection.ISettings,
    private readonly themes: IThemeManager | null
  ) {
    super();
    this.addClass('tw-bytecode');
    this.frame.title = `Bytecode of ${path}`;
    this.frame.sandbox.add('allow-scripts', 'allow-downloads');
    this.frame.addEventListener('load', () => this.sendTheme());
    themes?.themeChanged.connect(this.sendTheme, this);
    this.load(path).catch((error: Error) => {
      this.node.replaceChildren(element('p', 'tw-bytecode-failure', `Cannot show ${path}: ${error.message}`));
    });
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
    this.frame.srcdoc = ((await response.json()) as { page: string }).page;
    this.node.replaceChildren(this.frame);
  }

  private sendTheme(): void {
    const dark = this.themes?.theme && !this.themes.isLight(this.themes.theme);
    this.frame.contentWindow?.postMessage({ theme: dark ? 'dark' : 'light' }, '*');
  }
}

class BytecodeViewFactory extends ABCWidgetFactory<DocumentWidget> {
  constructor(
    private readonly server: ServerConnection.ISettings,
    private readonly themes: IThemeManager | null
  ) {
    super({
      name: 'Tile IR Bytecode',
      modelName: FILE_TYPE,
      fileTypes: [FILE_TYPE],
      defaultFor: [FILE_TYPE],
      readOnly: true
    });
  }

  protected createNewWidget(context: DocumentRegistry.Context): DocumentWidget {
    // Ctrl+S reaches read-only documents too, and there is nothing here to write.
    context.save = () => Promise.resolve();
    const content = new BytecodeView(context.localPath, this.server, this.themes);
    const widget = new DocumentWidget({ content, context });
    widget.title.icon = tileIcon;
    return widget;
  }
}

export function addBytecodeViewer(
  registry: DocumentRegistry,
  server: ServerConnection.ISettings,
  themes: IThemeManager | null
): void {
  registry.addFileType({
    name: FILE_TYPE,
    displayName: 'Tile IR bytecode',
    extensions: ['.tileirbc', '.tilebc', '.bytecode'],
    fileFormat: 'base64',
    icon: tileIcon
  });
  registry.addModelFactory(new UnloadedModelFactory());
  registry.addWidgetFactory(new BytecodeViewFactory(server, themes));
}
