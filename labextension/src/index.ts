import { ILayoutRestorer, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette, IThemeManager } from '@jupyterlab/apputils';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';

import { addBytecodeViewer } from './bytecode';
import { RunHistory } from './history';
import { NotebookLink } from './link';
import { RunsPanel } from './panel';
import { addExplorerRenderer } from './renderer';

const SHOW_RUNS = 'tileworkbench:show-runs';

const cells: JupyterFrontEndPlugin<void> = {
  id: 'tileworkbench-lab:cells',
  description: 'Underlines, hovers, linked selection, saved reports and run history for %%tile cells.',
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ICommandPalette],
  activate(app, notebooks: INotebookTracker, palette: ICommandPalette | null) {
    const history = new RunHistory();
    app.docRegistry.addWidgetExtension('Notebook', {
      createNew({ content, sessionContext }: NotebookPanel) {
        addExplorerRenderer(content.rendermime);
        new NotebookLink(content, sessionContext, history);
      }
    });
    const panel = new RunsPanel(notebooks, history);
    app.shell.add(panel, 'right', { rank: 300 });
    app.commands.addCommand(SHOW_RUNS, {
      label: 'Show Tile Runs',
      execute: () => app.shell.activateById(panel.id)
    });
    palette?.addItem({ command: SHOW_RUNS, category: 'tileworkbench' });
  }
};

const bytecode: JupyterFrontEndPlugin<void> = {
  id: 'tileworkbench-lab:bytecode',
  description: 'Opens Tile IR bytecode files in the bytecode view.',
  autoStart: true,
  optional: [IThemeManager, ILayoutRestorer],
  activate: addBytecodeViewer
};

export default [cells, bytecode];
