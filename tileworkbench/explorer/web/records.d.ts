// What Python sends: the records of `records.py` and the answers of `workspace.py`, without their empty fields.

type Language = "ir" | "bytecode" | "layouts" | "cuda" | "ptx" | "sass";
type Level = "error" | "warning" | "info";

/** Something that can be chosen. It lights the rows whose `tags` hold one of its `picks`. */
interface Choice {
  picks?: number[];
  /** Rows of the source listing. */
  lines?: number[];
}

/** In a profile: a row's part of the kernel's time, and that in words with its reasons. */
interface Heated {
  heat?: number;
  why?: string;
}

type Span = [start: number, length: number, lanes: number[]];

/** This and `TileLayout` are described in `display/layout_map.py`. */
interface Access {
  memory: "global" | "shared";
  unit: number;
  rows: [label: string, spans: Span[]][];
  cost: number;
  least: number;
  summary: string;
}

interface TileLayout {
  title: string;
  shape: number[];
  columns: number;
  registers: number[];
  threads: number[];
  origin: number;
  summary: string;
  access?: Access;
}

interface Row extends Choice, Heated {
  text: string;
  tags?: number[];
  label?: string;
  sign?: "+" | "-";
  brief?: string;
  emphasis?: [from: number, to: number];
  op?: string;
  type?: string;
  rule?: string;
  where?: string;
  assumption?: boolean;
  title?: string;
  depth?: number;
  fields?: [bytes: string, name: string, value: string][];
  tile?: TileLayout;
  /** Made in the browser: the rows that this one stands for while they are collapsed, and what they are. */
  hidden?: Row[];
  noun?: string;
}

interface SourceRow extends Heated {
  text: string;
  file: string;
  line?: number;
  label?: string;
  where?: string;
  tokens: [kind: string, text: string][];
  picks?: number[];
}

interface Section {
  name: string;
  size: number;
  row: number;
}

interface Pane {
  rows: Row[];
  language?: Language;
  filename?: string;
  meanings?: Record<string, string>;
  has_diff?: boolean;
  outcome?: string;
  error?: string;
  legend?: [removed: string, added: string];
  sections?: Section[];
  focus?: number;
  top?: number;
  data?: string;
  same?: string;
}

interface Tally {
  added?: number;
  removed?: number;
  changed?: number;
}

interface Stage extends Tally {
  name: string;
  kind: Language;
  purpose: string;
  status: "done" | "off" | "failed" | "skipped";
  outcome: string;
  size?: string;
  seconds?: number;
  is_pass: boolean;
  is_lowering: boolean;
  switch?: string;
}

interface Note {
  level: Level;
  stage: string;
  message: string;
  advice?: string;
  kind?: string;
  row?: number;
  picks?: number[];
}

interface Overview {
  name: string;
  stages: Stage[];
  source: SourceRow[];
  has_source: boolean;
  notes: Note[];
  opening: string;
  error?: string | null;
  headline?: string | null;
  arch?: string | null;
  version?: string | null;
  signature?: string;
  backend?: string | null;
  assembler?: string;
  profile?: { estimated: boolean; summary: string } | null;
  assembles?: boolean;
  revision?: string;
}

interface Backend {
  resources: { label: string; value: string; level: Level }[];
  notes: Note[];
  seconds: number;
  revision: string;
}

interface Entry {
  view: number;
  label: string;
  launches: number;
  /** How many profiles it has been given. */
  profiles: number;
  /** Its answers are not sent unasked. */
  deferred: boolean;
  earlier: boolean;
  failed: boolean;
}

interface Catalog {
  entries: Entry[];
  live: boolean;
  archs: string[];
  backends: string[];
  versions: string[];
  lanes: string[];
  grammars: Partial<Record<Language, string>>;
}

/** What a view is compared with: another view, or itself compiled with one setting changed. */
type Comparison = { view: number } | { arch: string } | { version: string } | { backend: string };

interface Answers {
  overview: Overview;
  backend: Backend;
  pane: Pane;
  differences: Record<string, Tally>;
  variant: { view: number };
  page: { filename: string; html: string };
}

/** In place of an answer, or beside part of one. */
interface Trouble {
  error?: string | null;
  /** Asking again may succeed. */
  retry?: boolean;
  /** There is no kernel to ask. */
  gone?: boolean;
}

type Answer<Kind extends keyof Answers> = Partial<Answers[Kind]> & Trouble;

interface Store {
  ask: <Kind extends keyof Answers>(kind: Kind, ...about: unknown[]) => Promise<Answer<Kind>>;
  catalog: () => Catalog;
  /** Drops the answers about a view. */
  forget?: (view: number) => void;
}

/** The part of anywidget's model that is used. */
interface WidgetModel {
  get(name: "catalog"): Catalog;
  get(name: "preloaded"): DataView<ArrayBuffer>;
  send(message: object): void;
  on(
    event: "msg:custom",
    listener: (message: { key: string }, buffers: DataView<ArrayBuffer>[]) => void,
  ): void;
  on(event: "change:catalog" | "comm_live_update", listener: () => void): void;
}

interface HTMLElementEventMap {
  "tileworkbench:select": CustomEvent<{ file?: string; line: number }>;
}
