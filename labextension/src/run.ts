/** What a `%%tile` cell stores in its verdict's metadata; `notebook/editor.py` writes it. */

import { ICellModel, isCodeCellModel } from '@jupyterlab/cells';

/** Lines count from 1 as in the compiler's locations; columns count UTF-16 units from 0. */
export interface ISpan {
  line: number;
  column: number;
  endLine: number;
  endColumn: number;
  level: 'error' | 'warning' | 'info' | 'type';
  text: string;
}

/** A cell that holds compiled code. `text` begins at line `firstLine` of `file`. */
export interface ISource {
  file: string;
  text: string;
  firstLine: number;
  spans: ISpan[];
}

export interface ITiming {
  name: string;
  seconds: number;
  text: string;
}

export interface IRun {
  id: string;
  /** Seconds since the epoch. */
  started: number;
  outcome: string;
  tone: 'good' | 'bad' | 'neutral';
  headline: string;
  device: string;
  code: string;
  timings: ITiming[];
  sources: ISource[];
}

/** The run whose report is among a cell's outputs. */
export function runOf(cell: ICellModel): IRun | undefined {
  if (!isCodeCellModel(cell)) {
    return undefined;
  }
  for (let index = 0; index < cell.outputs.length; index++) {
    const run = cell.outputs.get(index).metadata['tileworkbench'];
    if (run) {
      return run as unknown as IRun;
    }
  }
  return undefined;
}
