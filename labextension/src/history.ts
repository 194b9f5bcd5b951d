/** The runs of each cell since its notebook was opened. */

import { ICellModel } from '@jupyterlab/cells';
import { Notebook } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';

import { IRun, runOf } from './run';

const KEPT_RUNS = 50;

export class RunHistory {
  readonly changed = new Signal<this, void>(this);
  /** By the cell's id, since moving a cell replaces its model. A copied notebook repeats the ids. */
  private readonly byNotebook = new WeakMap<Notebook, Map<string, IRun[]>>();

  /** A cell's runs, newest first. */
  runs(notebook: Notebook, cell: ICellModel): IRun[] {
    return this.byNotebook.get(notebook)?.get(cell.id) ?? [];
  }

  /** Keep the run now in a cell's outputs. It comes again when its timings are in. */
  record(notebook: Notebook, cell: ICellModel): void {
    const [run, known] = [runOf(cell), this.runs(notebook, cell)];
    if (run && run !== known[0]) {
      const runs = [run, ...known.filter(other => other.id !== run.id)].slice(0, KEPT_RUNS);
      const cells = this.byNotebook.get(notebook) ?? new Map<string, IRun[]>();
      this.byNotebook.set(notebook, cells.set(cell.id, runs));
      this.changed.emit();
    }
  }
}
