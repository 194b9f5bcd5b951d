/** Ties a notebook's editors to the reports and explorers in its outputs. */

import { ISessionContext } from '@jupyterlab/apputils';
import { Cell, ICellModel, isCodeCellModel } from '@jupyterlab/cells';
import { CodeMirrorEditor } from '@jupyterlab/codemirror';
import { Notebook } from '@jupyterlab/notebook';

import { ISourceLine, anchor, annotations, isAnnotated, lightLines, setAnchors } from './editor';
import { RunHistory } from './history';
import { ISource, runOf } from './run';

const KERNEL_ENDS = ['restarting', 'autorestarting', 'terminating', 'dead'];

export class NotebookLink {
  private readonly watched = new WeakSet<Cell>();
  /** The sources that each editor was last anchored to. */
  private readonly anchored = new WeakMap<Cell, ISource[]>();
  private pending = false;

  constructor(
    private readonly notebook: Notebook,
    session: ISessionContext,
    private readonly history: RunHistory
  ) {
    notebook.model?.cells.changed.connect(() => this.schedule(), notebook);
    session.kernelChanged.connect(() => this.disconnect(), notebook);
    session.statusChanged.connect((_, status) => KERNEL_ENDS.includes(status) && this.disconnect(), notebook);
    notebook.node.addEventListener('tileworkbench:selected', event => {
      this.light((event as CustomEvent<{ lines: ISourceLine[] }>).detail.lines);
    });
    this.schedule();
  }

  private schedule(): void {
    if (!this.pending) {
      this.pending = true;
      setTimeout(() => {
        this.pending = false;
        if (!this.notebook.isDisposed) {
          this.refresh();
        }
      });
    }
  }

  private refresh(): void {
    const cells = this.notebook.widgets;
    const sources = cells.flatMap(cell => runOf(cell.model)?.sources ?? []);
    for (const cell of cells) {
      this.watch(cell);
      this.annotate(cell, sources);
    }
  }

  private watch(cell: Cell): void {
    const model: ICellModel = cell.model;
    if (this.watched.has(cell) || !isCodeCellModel(model)) {
      return;
    }
    this.watched.add(cell);
    this.history.record(this.notebook, model);
    model.outputs.changed.connect(() => {
      this.history.record(this.notebook, model);
      this.schedule();
    }, cell);
    // A cell that is off the screen gets its editor later.
    void cell.ready.then(() => this.schedule());
  }

  private annotate(cell: Cell, sources: ISource[]): void {
    if (!(cell.editor instanceof CodeMirrorEditor) || !isCodeCellModel(cell.model)) {
      return;
    }
    const view = cell.editor.editor;
    const before = this.anchored.get(cell) ?? [];
    const now = sources.filter(source => anchor(view.state.doc, [source]).lines.length > 0);
    // An edited cell keeps its moved anchors for as long as their reports stand.
    if (before.every(source => sources.includes(source)) && now.every(source => before.includes(source))) {
      return;
    }
    if (!isAnnotated(view.state)) {
      cell.editor.injectExtension(annotations(lines => this.select(lines)));
    }
    this.anchored.set(cell, now);
    view.dispatch({ effects: setAnchors.of(anchor(view.state.doc, now)) });
  }

  /** The cursor moved: tell the explorers that show that code. */
  private select(lines: ISourceLine[]): void {
    for (const cell of this.notebook.widgets) {
      const files = runOf(cell.model)?.sources.map(source => source.file);
      const chosen = lines.find(({ file }) => files?.includes(file));
      if (chosen) {
        tell(cell, 'tileworkbench:select', { file: chosen.file, line: chosen.line });
      }
    }
  }

  /** The explorers' kernel has ended, so they must stop waiting for it. */
  private disconnect(): void {
    this.notebook.widgets.forEach(cell => tell(cell, 'tileworkbench:disconnected'));
  }

  /** An explorer's selection changed: light its lines in the editors. */
  private light(lines: ISourceLine[]): void {
    for (const cell of this.notebook.widgets) {
      if (cell.editor instanceof CodeMirrorEditor && isAnnotated(cell.editor.state)) {
        cell.editor.editor.dispatch({ effects: lightLines.of(lines) });
      }
    }
  }
}

function tell(cell: Cell, event: string, detail?: object): void {
  for (const explorer of cell.node.querySelectorAll('.tw-explorer')) {
    explorer.dispatchEvent(new CustomEvent(event, { detail }));
  }
}
