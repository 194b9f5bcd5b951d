/** The runs of each cell since its notebook was opened. */

import { ICellModel } from '@jupyterlab/cells';
import { Signal } from '@lumino/signaling';

import { IRun, runOf } from './run';

const KEPT_RUNS = 50;

export class RunHistory {
  readonly changed = new Signal<this, void>(this);
  private readonly byCell = new WeakMap<ICellModel, IRun[]>();

  /** A cell's runs, newest first. */
  runs(cell: ICellModel): IRun[] {
    return this.byCell.get(cell) ?? [];
  }

  /** Keep the run now in a cell's outputs. It comes again when its timings are in. */
  record(cell: ICellModel): void {
    const run = runOf(cell);
    if (run && run !== this.runs(cell)[0]) {
      const earlier = this.runs(cell).filter(other => other.id !== run.id);
      this.byCell.set(cell, [run, ...earlier].slice(0, KEPT_RUNS));
      this.changed.emit();
    }
  }
}
