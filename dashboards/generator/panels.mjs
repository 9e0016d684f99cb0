// The kinds of panel that the dashboards use.
//
// Grafana turns an instant Loki query into one table: a column for each label, and the numbers in
// "Value #A". It ignores the query's legend, so every panel with such a query names its values itself.

import * as barchart from "@grafana/grafana-foundation-sdk/barchart";
import * as common from "@grafana/grafana-foundation-sdk/common";
import { FieldColorBuilder, FieldColorModeId } from "@grafana/grafana-foundation-sdk/dashboard";
import * as logs from "@grafana/grafana-foundation-sdk/logs";
import * as loki from "@grafana/grafana-foundation-sdk/loki";
import * as stat from "@grafana/grafana-foundation-sdk/stat";
import * as table from "@grafana/grafana-foundation-sdk/table";
import * as timeseries from "@grafana/grafana-foundation-sdk/timeseries";
import { cost, unpricedRequests } from "./logql.mjs";

/**
 * A query with the name and the unit of its values.
 * @typedef {object} Figure
 * @property {string} name
 * @property {string} query
 * @property {string} [unit]
 */

export const LOKI = { type: "loki", uid: "${loki}" };
export const NO_DATA = "no data";
/** Whole numbers in full, where "short" would round 1,234 to 1.23 K. */
export const COUNT = "locale";
export const DOLLARS = "currencyUSD";
export const MILLISECONDS = "ms";
export const RATIO = "percentunit";
export const AGE = "dateTimeFromNow";
export const MAX_LINES = 1000;
/** A stat panel shows 25 rows unless told otherwise. This is more than Loki returns. */
const MAX_ROWS = 5000;

/** @param {number} index */
export function refId(index) {
  return String.fromCharCode("A".charCodeAt(0) + index);
}

/** @param {number} index */
function valueColumn(index) {
  return `Value #${refId(index)}`;
}

/**
 * @param {string} query
 * @param {"instant" | "range"} type
 * @param {number} index
 */
export function lokiQuery(query, type, index = 0) {
  return new loki.DataqueryBuilder().refId(refId(index)).datasource(LOKI).expr(query).queryType(type);
}

/** @param {Figure[]} figures */
function instantQueries(figures) {
  return figures.map((figure, index) => lokiQuery(figure.query, "instant", index));
}

/** @param {string} title */
function statPanel(title) {
  const plain = new FieldColorBuilder().mode(FieldColorModeId.Fixed).fixedColor("text");
  return new stat.PanelBuilder()
    .title(title)
    .datasource(LOKI)
    .noValue(NO_DATA)
    .colorScheme(plain)
    .colorMode(common.BigValueColorMode.None)
    .graphMode(common.BigValueGraphMode.None)
    .height(4)
    .span(4);
}

/**
 * Some numbers side by side, each under its name.
 * @param {string} title
 * @param {Figure[]} figures
 */
export function numbers(title, figures) {
  const textMode = figures.length > 1 ? common.BigValueTextMode.ValueAndName : common.BigValueTextMode.Value;
  const panel = statPanel(title)
    .targets(instantQueries(figures))
    .reduceOptions(new common.ReduceDataOptionsBuilder().calcs(["lastNotNull"]))
    .textMode(textMode);
  figures.forEach(({ name, unit = COUNT }, index) => {
    panel.overrideByName(valueColumn(index), [
      { id: "displayName", value: name },
      { id: "unit", value: unit },
    ]);
  });
  return panel;
}

/**
 * @param {string} title
 * @param {string} query
 */
export function number(title, query, unit = COUNT) {
  return numbers(title, [{ name: title, query, unit }]);
}

/** @param {import("./logql.mjs").Scope} scope */
export function costFigures(scope) {
  return [
    { name: "cost", query: cost(scope), unit: DOLLARS },
    { name: "unpriced requests", query: unpricedRequests(scope) },
  ];
}

/** @param {import("./logql.mjs").Scope} scope */
export function costPanel(scope) {
  return numbers("Cost", costFigures(scope)).description(
    "Unpriced requests used tokens at a price that hooktel does not know, and are missing from the cost.",
  );
}

/**
 * One number for each row of the result, named by the row's labels.
 * @param {string} title
 * @param {string} query
 */
export function numberPerRow(title, query) {
  return statPanel(title)
    .withTarget(lokiQuery(query, "instant"))
    .reduceOptions(new common.ReduceDataOptionsBuilder().values(true).calcs([]).limit(MAX_ROWS))
    .textMode(common.BigValueTextMode.ValueAndName);
}

/** @param {string} title */
export function tablePanel(title) {
  return new table.PanelBuilder().title(title).datasource(LOKI).noValue("–").height(8).span(8);
}

/**
 * A row for each group, and a column for each figure.
 * @param {string} title
 * @param {Figure[]} figures
 * @param {string} sortedBy
 */
export function breakdown(title, figures, sortedBy) {
  const renameByName = Object.fromEntries(figures.map((figure, index) => [valueColumn(index), figure.name]));
  const panel = tablePanel(title)
    .targets(instantQueries(figures))
    .withTransformation({ id: "merge", options: {} })
    .withTransformation({ id: "organize", options: { excludeByName: { Time: true }, renameByName } })
    .sortBy([new common.TableSortByFieldStateBuilder().displayName(sortedBy).desc(true)]);
  for (const { name, unit = COUNT } of figures) {
    panel.overrideByName(name, [{ id: "unit", value: unit }]);
  }
  return panel;
}

/**
 * The override that makes a column's cells links.
 * @param {string} title
 * @param {string} url
 */
export function cellLink(title, url) {
  return [{ id: "links", value: [{ title, url }] }];
}

/**
 * A link to a dashboard that keeps the time range and some variables, and sets one to the cell's value.
 * @param {string} uid
 * @param {string[]} kept
 * @param {string} variable
 */
export function dashboardUrl(uid, kept, variable) {
  const parameters = kept.map((name) => `\${${name}:queryparam}`);
  return `/d/${uid}?\${__url_time_range}&${parameters.join("&")}&var-${variable}=\${__value.raw:percentencode}`;
}

/** The SDK's default hides it. */
function legend() {
  return new common.VizLegendOptionsBuilder()
    .showLegend(true)
    .displayMode(common.LegendDisplayMode.List)
    .placement(common.LegendPlacement.Bottom);
}

/** @param {string} title */
export function timePanel(title, unit = COUNT) {
  return new timeseries.PanelBuilder()
    .title(title)
    .noValue(NO_DATA)
    .unit(unit)
    .colorScheme(new FieldColorBuilder().mode(FieldColorModeId.PaletteClassic))
    .legend(legend())
    .height(7)
    .span(12);
}

/**
 * Stacked bars over time. A figure's name is its legend, and may hold labels such as `{{outcome}}`.
 * @param {string} title
 * @param {Figure[]} figures
 */
export function bars(title, figures, unit = COUNT) {
  const queries = figures.map(({ name, query }, index) => lokiQuery(query, "range", index).legendFormat(name));
  return (
    timePanel(title, unit)
      .datasource(LOKI)
      .targets(queries)
      .drawStyle(common.GraphDrawStyle.Bars)
      // A value covers the step before its time.
      .barAlignment(common.BarAlignment.Before)
      .fillOpacity(80)
      .stacking(new common.StackingConfigBuilder().mode(common.StackingMode.Normal))
  );
}

/**
 * Bars for each day, from a query that is grouped by the labels `day` and `name`.
 * @param {string} title
 * @param {string} query
 */
export function dailyBars(title, query, unit = COUNT) {
  const matrix = { rowField: "day", columnField: "name", valueField: valueColumn(0), emptyValue: "null" };
  return new barchart.PanelBuilder()
    .title(title)
    .datasource(LOKI)
    .withTarget(lokiQuery(query, "instant"))
    .withTransformation({ id: "sortBy", options: { sort: [{ field: "day" }] } })
    .withTransformation({ id: "groupingToMatrix", options: matrix })
    .noValue(NO_DATA)
    .unit(unit)
    .colorScheme(new FieldColorBuilder().mode(FieldColorModeId.PaletteClassicByName))
    .legend(legend())
    .height(8)
    .span(12);
}

/**
 * @param {string} title
 * @param {string} query
 * @param {string} about
 */
export function logLines(title, query, about) {
  return new logs.PanelBuilder()
    .title(title)
    .description(`${about} It shows the latest ${MAX_LINES} lines.`)
    .datasource(LOKI)
    .withTarget(lokiQuery(query, "range").maxLines(MAX_LINES))
    .noValue(NO_DATA)
    .showTime(true)
    .sortOrder(common.LogsSortOrder.Descending)
    .enableLogDetails(true)
    .wrapLogMessage(true)
    .height(10)
    .span(24);
}
