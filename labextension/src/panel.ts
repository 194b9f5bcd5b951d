/** The side panel: the active `%%tile` cell's runs and their timings. */

import { INotebookTracker } from '@jupyterlab/notebook';
import { Widget } from '@lumino/widgets';

import { element } from './dom';
import { RunHistory } from './history';
import { tileIcon } from './icon';
import { IRun, ITiming } from './run';

export class RunsPanel extends Widget {
  constructor(
    private readonly notebooks: INotebookTracker,
    private readonly history: RunHistory
  ) {
    super();
    this.id = 'tileworkbench-runs';
    this.title.icon = tileIcon;
    this.title.caption = 'Tile runs';
    this.addClass('tw-runs');
    notebooks.activeCellChanged.connect(this.update, this);
    notebooks.currentChanged.connect(this.update, this);
    history.changed.connect(this.update, this);
  }

  protected override onAfterShow(): void {
    this.update();
  }

  protected override onUpdateRequest(): void {
    const cell = this.notebooks.activeCell;
    const notebook = this.notebooks.currentWidget?.content;
    const runs = notebook && cell && !cell.isDisposed ? this.history.runs(notebook, cell.model) : [];
    const body = runs.length
      ? runs.map((run, index) => card(run, runs.length - index, runs.slice(index + 1)))
      : [element('p', 'tw-runs-hint', 'Select a %%tile cell and run it. Its runs and their timings collect here.')];
    this.node.replaceChildren(element('h2', 'tw-runs-title', 'Tile runs'), ...body);
  }
}

function card(run: IRun, number: number, earlier: IRun[]): HTMLElement {
  const slowest = Math.max(...run.timings.map(timing => timing.seconds));
  const comparable = earlier.filter(other => other.device === run.device).flatMap(other => other.timings);
  const edited = earlier.length > 0 && earlier[0].code !== run.code;
  return element(
    'section',
    `tw-run tw-${run.tone}`,
    element(
      'header',
      '',
      element('b', 'tw-run-outcome', run.outcome),
      element('span', 'tw-run-time', `run ${number}, ${new Date(run.started * 1000).toLocaleTimeString()}`)
    ),
    element('div', '', run.headline),
    element('div', 'tw-run-device', run.device),
    ...run.timings.map(timing =>
      bar(
        timing,
        slowest,
        comparable.find(other => other.name === timing.name)
      )
    ),
    element('details', '', element('summary', '', edited ? 'Code (edited)' : 'Code'), element('pre', '', run.code))
  );
}

function bar(timing: ITiming, slowest: number, before?: ITiming): HTMLElement {
  const fill = element('div', 'tw-timing-bar');
  fill.style.width = `${(100 * timing.seconds) / slowest}%`;
  const percent = new Intl.NumberFormat('en', { style: 'percent', signDisplay: 'exceptZero' });
  const change = before ? ` (${percent.format(timing.seconds / before.seconds - 1)})` : '';
  return element(
    'div',
    'tw-timing',
    element('span', 'tw-timing-name', timing.name),
    element('span', 'tw-timing-value', timing.text + change),
    fill
  );
}
