/** What a `%%tile` cell stores in its verdict's metadata; `notebook/editor.py` writes it. */

import { ICellModel, isCodeCellModel } from '@jupyterlab/cells';
import { IOutputModel } from '@jupyterlab/rendermime';

export type Level = 'error' | 'warning' | 'info' | 'type';

/** Lines count from 1 as in the compiler's locations; columns count UTF-16 units from 0. */
export type Span = [line: number, column: number, endColumn: number, level: Level, text: string];

/** A line's part of its kernel's time in a profile, and that in words with its reasons. */
export type Heat = [line: number, share: number, why: string, estimated?: boolean];

/** A cell that holds compiled code. `text` begins at line `firstLine` of `file`. */
export interface ISource {
  file: string;
  text: string;
  firstLine: number;
  spans: Span[];
  /** Reports stored by the first release have none. */
  heat?: Heat[];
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
  tone: 'good' | 'warning' | 'bad' | 'neutral';
  headline: string;
  device: string;
  code: string;
  timings: ITiming[];
  sources: ISource[];
}

const parsed = new WeakMap<IOutputModel, IRun>();

/** The run whose report is among a cell's outputs. */
export function runOf(cell: ICellModel): IRun | undefined {
  if (!isCodeCellModel(cell)) {
    return undefined;
  }
  for (let index = 0; index < cell.outputs.length; index++) {
    const output = cell.outputs.get(index);
    const json = output.metadata['tileworkbench'];
    if (typeof json === 'string') {
      if (!parsed.has(output)) {
        parsed.set(output, JSON.parse(json) as IRun);
      }
      return parsed.get(output);
    }
  }
  return undefined;
}
