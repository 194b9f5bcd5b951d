// A profile's time, as a bar beside each line, op and instruction.
import { el } from "./dom.js";

/**
 * A row's part of the kernel's time. A collapsed row has that of the rows in it.
 * @param {Heated & {hidden?: Heated[]}} row
 */
export function heatOf(row) {
  return (row.hidden ?? [row]).reduce((sum, each) => sum + (each.heat ?? 0), 0);
}

/**
 * The bar is as long as the row is hot beside the hottest of its listing. With no profile there is none.
 * @param {Heated} row
 * @param {number} hottest
 */
export function drawHeat(row, hottest) {
  const heat = heatOf(row);
  const label = heat >= 0.005 && `${Math.round(100 * heat)}%`;
  return hottest > 0 && el("span.twx-heat", { style: `--twx-heat: ${heat / hottest}` }, label);
}

/** @param {Overview} overview */
export function describeProfile({ profile }) {
  if (!profile) return [];
  return [el("b", {}, profile.estimated ? "Estimated, not measured" : "Profile"), profile.summary];
}
