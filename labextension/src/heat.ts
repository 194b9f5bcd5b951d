/** A profile's time, as a bar in the editor's gutter. */

import { GutterMarker } from '@codemirror/view';

import { element } from './dom';

export class HeatMarker extends GutterMarker {
  constructor(
    private readonly share: number,
    private readonly hottest: number,
    private readonly why: string
  ) {
    super();
  }

  override eq(other: HeatMarker): boolean {
    return other.why === this.why && other.hottest === this.hottest;
  }

  override toDOM(): HTMLElement {
    const bar = element('div', 'tw-heat', this.share < 0.005 ? '<1%' : `${Math.round(100 * this.share)}%`);
    bar.style.setProperty('--tw-heat', String(this.share / this.hottest));
    bar.title = this.why;
    return bar;
  }
}
