// What a panel shows, after Grafana's transformations, overrides and reductions.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../../web/tests/support.js";
import { data } from "./grafana-data.mjs";
import { framesOf } from "./sources.mjs";
import { interpolator } from "./variables.mjs";

const theme = data.createTheme();

export function readDashboard(name) {
  return JSON.parse(readFileSync(join(ROOT, `dashboards/${name}.json`), "utf8"));
}

function transform(frames, transformations, interpolate) {
  return new Promise((next, error) => data.transformDataFrame(transformations, frames, { interpolate }).subscribe({ next, error }));
}

const nameOf = (field, frame, frames) => data.getFieldDisplayName(field, frame, frames);

/** Each row is an object of the cells that have a value, by their columns' names. */
function rowsOf(frames) {
  // A table shows one frame, and hides the others behind a menu.
  assert.ok(frames.length <= 1, "the table has several frames");
  return frames.flatMap((frame) =>
    Array.from({ length: frame.length }, (_, row) => {
      const cells = frame.fields.map((field) => [nameOf(field, frame, frames), field.values[row]]);
      return Object.fromEntries(cells.filter(([, value]) => (value ?? "") !== ""));
    }),
  );
}

function statValues(panel, frames, replaceVariables) {
  const { fieldConfig, options } = panel;
  const shown = data.getFieldDisplayValues({ data: frames, fieldConfig, reduceOptions: options.reduceOptions, replaceVariables, theme });
  const values = shown.filter(({ colIndex }) => colIndex !== undefined).map(({ display }) => display);
  const hidesNames = options.textMode !== "value_and_name";
  assert.ok(!hidesNames || values.length <= 1, `${panel.title} hides its values' names`);
  return values.map((display) => ({ ...display, title: hidesNames ? panel.title : display.title }));
}

/** The points of each series, by its name in the legend and then by their time. */
function seriesOf(panel, frames) {
  assert.notEqual(panel.options.legend?.showLegend, false, `${panel.title} hides its legend`);
  const named = frames.map((frame) => {
    const [times, values] = frame.fields;
    return [nameOf(values, frame, frames), Object.fromEntries(times.values.map((at, index) => [at, values.values[index]]))];
  });
  assert.equal(new Set(named.map(([name]) => name)).size, named.length, `${panel.title} has series of one name`);
  return Object.fromEntries(named);
}

/** The bars of each place on the axis, in the axis's order. */
function barsOf(frames) {
  const axis = frames[0]?.fields.find((field) => field.type === data.FieldType.string);
  return rowsOf(frames).map(({ [axis.name]: place, ...bars }) => [place, bars]);
}

/** `view` has the variables that the viewer chose, and a period with `from`, `to` and `step`. */
export async function render(backends, dashboard, panel, view) {
  const replaceVariables = interpolator(dashboard, view.chosen);
  const answers = panel.targets.flatMap((target) => framesOf(backends, target, replaceVariables, view));
  const transformed = await transform(answers, panel.transformations ?? [], replaceVariables);
  const frames = data.applyFieldOverrides({ data: transformed, fieldConfig: panel.fieldConfig, replaceVariables, theme });
  switch (panel.type) {
    case "stat": {
      const displays = statValues(panel, frames, replaceVariables);
      return { frames, displays, values: Object.fromEntries(displays.map(({ title, numeric }) => [title, numeric])) };
    }
    case "timeseries":
      return { frames, values: seriesOf(panel, frames) };
    case "barchart":
      return { frames, values: barsOf(frames) };
    case "logs":
      return { frames, values: rowsOf(frames).map((row) => row.Line) };
    default:
      assert.equal(panel.type, "table");
      return { frames, values: rowsOf(frames) };
  }
}

/** The annotations, as the Loki data source makes them. */
export function annotations(backends, dashboard, view) {
  const [{ expr, titleFormat = "", textFormat = "", tagKeys }] = dashboard.annotations.list;
  const entries = backends.loki.logs(interpolator(dashboard, view.chosen)(expr), view.from, view.to, 1000);
  return entries.map(({ fields, line }) => ({
    title: data.renderLegendFormat(titleFormat, fields),
    text: data.renderLegendFormat(textFormat, fields) || line,
    tags: (tagKeys?.split(",") ?? Object.keys(fields)).map((key) => fields[key]).filter(Boolean),
  }));
}
