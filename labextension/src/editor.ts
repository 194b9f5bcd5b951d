/** The CodeMirror side: underlines, hovers, heat and lit lines, which follow the text as it is edited. */

import { ChangeDesc, EditorState, Extension, RangeSet, StateEffect, StateField, Text } from '@codemirror/state';
import { Decoration, DecorationSet, EditorView, Tooltip, gutter, hoverTooltip, tooltips } from '@codemirror/view';

import { element } from './dom';
import { HeatMarker } from './heat';
import { ISource, Level } from './run';

export interface ISourceLine {
  file: string;
  line: number;
}

interface IRange {
  from: number;
  to: number;
}

/** Where compiled lines and spans now lie in the editor. */
export interface IAnchors {
  lines: (IRange & ISourceLine)[];
  spans: (IRange & { level: Level; text: string })[];
  heat: (IRange & { marker: HeatMarker })[];
}

/** Comments, cell magics and blank lines. */
const ABOVE_THE_BODY = /^(\s*(#|%%).*\n)*\s*$/;

/** In a hover, a variable's type comes before the remarks about the code around it. */
const HOVER_ORDER: Level[] = ['error', 'type', 'warning', 'info'];

export const setAnchors = StateEffect.define<IAnchors>();
export const lightLines = StateEffect.define<ISourceLine[]>();

/** Anchor the sources that `doc` ends with; the others belong to other cells, or to an older text. */
export function anchor(doc: Text, sources: ISource[]): IAnchors {
  const anchors: IAnchors = { lines: [], spans: [], heat: [] };
  const content = doc.toString().trimEnd();
  for (const { file, text, firstLine, spans, heat = [] } of sources) {
    const start = content.length - text.length;
    if (!content.endsWith(text) || !ABOVE_THE_BODY.test(content.slice(0, start))) {
      continue;
    }
    const shift = doc.lineAt(start).number - firstLine;
    const lastLine = doc.lineAt(content.length).number - shift;
    const position = (line: number, column: number) => {
      const { from, to } = doc.line(line + shift);
      return Math.min(from + column, to);
    };
    for (let line = firstLine; line <= lastLine; line++) {
      anchors.lines.push({ file, line, from: position(line, 0), to: position(line, Infinity) });
    }
    for (const [line, column, endColumn, level, text] of spans) {
      if (line >= firstLine && line <= lastLine) {
        anchors.spans.push({ from: position(line, column), to: position(line, endColumn), level, text });
      }
    }
    for (const [line, share, why, estimated = false] of heat) {
      if (line >= firstLine && line <= lastLine) {
        const marker = new HeatMarker(share, why, estimated);
        anchors.heat.push({ from: position(line, 0), to: position(line, Infinity), marker });
      }
    }
  }
  return anchors;
}

function moved<T extends IRange>(ranges: T[], changes: ChangeDesc): T[] {
  return ranges
    .map(range => ({ ...range, from: changes.mapPos(range.from, 1), to: changes.mapPos(range.to, -1) }))
    .filter(({ from, to }) => from < to);
}

const anchorsField = StateField.define<IAnchors>({
  create: () => ({ lines: [], spans: [], heat: [] }),
  update(anchors, { changes, docChanged, effects }) {
    if (docChanged) {
      // What was said about a piece of text no longer holds once that text is edited.
      const untouched = ({ from, to }: IRange) => !changes.touchesRange(from + 1, to - 1);
      anchors = {
        lines: moved(anchors.lines, changes),
        spans: moved(anchors.spans.filter(untouched), changes),
        heat: moved(anchors.heat.filter(untouched), changes)
      };
    }
    return effects.findLast(effect => effect.is(setAnchors))?.value ?? anchors;
  }
});

const litField = StateField.define<ISourceLine[]>({
  create: () => [],
  update: (lit, { effects, selection }) =>
    effects.findLast(effect => effect.is(lightLines))?.value ?? (selection ? [] : lit)
});

function decorate(state: EditorState): DecorationSet {
  const { lines, spans } = state.field(anchorsField);
  const lit = state.field(litField);
  const underlines = spans
    .filter(({ level, from, to }) => level !== 'type' && from < to)
    .map(({ level, from, to }) => Decoration.mark({ class: `tw-underline tw-${level}` }).range(from, to));
  const highlights = lines
    .filter(({ file, line }) => lit.some(other => other.file === file && other.line === line))
    .map(({ from }) => Decoration.line({ class: 'tw-lit-line' }).range(state.doc.lineAt(from).from));
  return Decoration.set([...underlines, ...highlights], true);
}

/** Where several reports have profiled a line, the last in the notebook counts. */
function heatMarkers({ state }: EditorView): RangeSet<HeatMarker> {
  const byLine = new Map(state.field(anchorsField).heat.map(line => [state.doc.lineAt(line.from).from, line]));
  const markers = [...byLine].map(([from, { marker }]) => marker.range(from));
  return RangeSet.of(markers, true);
}

function hover(view: EditorView, position: number): Tooltip | null {
  const here = view.state.field(anchorsField).spans.filter(({ from, to }) => from <= position && position <= to);
  if (here.length === 0) {
    return null;
  }
  here.sort((a, b) => HOVER_ORDER.indexOf(a.level) - HOVER_ORDER.indexOf(b.level));
  const rows = new Map(here.map(({ level, text }) => [text, element('div', `tw-hover-row tw-${level}`, text)]));
  return {
    pos: Math.max(...here.map(span => span.from)),
    end: Math.min(...here.map(span => span.to)),
    above: true,
    create: () => ({ dom: element('div', 'tw-hover', ...rows.values()) })
  };
}

export function isAnnotated(state: EditorState): boolean {
  return state.field(anchorsField, false) !== undefined;
}

/** `onCursor` hears which compiled lines the user's cursor has moved to. */
export function annotations(onCursor: (lines: ISourceLine[]) => void): Extension {
  const followCursor = EditorView.updateListener.of(({ state, selectionSet, docChanged, view }) => {
    if (selectionSet && !docChanged && view.hasFocus) {
      const { from, to } = state.doc.lineAt(state.selection.main.head);
      onCursor(state.field(anchorsField).lines.filter(line => from <= line.from && line.from <= to));
    }
  });
  return [
    anchorsField,
    litField,
    EditorView.decorations.compute([anchorsField, litField], decorate),
    gutter({ class: 'tw-heat-gutter', markers: heatMarkers }),
    hoverTooltip(hover, { hideOnChange: true }),
    tooltips({ parent: document.body }),
    followCursor
  ];
}
