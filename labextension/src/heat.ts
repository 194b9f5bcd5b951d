/** A profile's time, as a bar in the editor's gutter. All cells have one scale, since a kernel may span several. */

import { GutterMarker } from '@codemirror/view';

import { element } from './dom';

export class HeatMarker extends GutterMarker {
  constructor(
    private readonly share: number,
    private readonly why: string,
    private readonly estimated: boolean
  ) {
    super();
  }

  override eq(other: HeatMarker): boolean {
    return other.why === this.why;
  }

  override toDOM(): HTMLElement {
    const percent = `${this.estimated ? '≈' : ''}${Math.round(100 * this.share)}%`;
    const bar = element('div', 'tw-heat', this.share < 0.005 ? '<1%' : percent);
    bar.style.setProperty('--tw-heat', String(this.share));
    bar.title = this.why;
    return bar;
  }
}
