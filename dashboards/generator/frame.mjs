// What every dashboard has: its identity, links to the others, the Loki variable and the marks.

import {
  AnnotationQueryBuilder,
  DashboardBuilder,
  DashboardCursorSync,
  DashboardLinkBuilder,
  DashboardLinkType,
} from "@grafana/grafana-foundation-sdk/dashboard";
import { MACHINE, pipe } from "./logql.mjs";
import { LOKI } from "./panels.mjs";
import { OWNERS, dataSource, filtered } from "./variables.mjs";

const TAGS = ["hooktel"];

/** Without a text and a list of tags, Grafana shows a mark's whole JSON, and every field as a tag. */
function marks() {
  return new AnnotationQueryBuilder()
    .name("Marks")
    .enable(true)
    .iconColor("purple")
    .datasource(LOKI)
    .expr(pipe(filtered(OWNERS), 'event_type="Mark"'))
    .titleFormat("{{label}}")
    .textFormat(`Marked on {{${MACHINE}}}`)
    .tagKeys("user,team");
}

/**
 * @param {string} name
 * @param {string} from The start of the default time range.
 * @param {Parameters<DashboardBuilder["withVariable"]>[0][]} variables
 * @param {(Parameters<DashboardBuilder["withPanel"]>[0] & {id(id: number): unknown})[]} panels
 *   A link to a panel holds its place in this list, so new ones go last.
 */
export function dashboard(name, from, variables, panels) {
  const others = new DashboardLinkBuilder("hooktel").type(DashboardLinkType.Dashboards).tags(TAGS);
  const builder = new DashboardBuilder(`hooktel: ${name}`)
    .id(null)
    .uid(`hooktel-${name.toLowerCase()}`)
    .tags(TAGS)
    .editable()
    .tooltip(DashboardCursorSync.Crosshair)
    .refresh("1m")
    .time({ from, to: "now" })
    .link(others.includeVars(true).keepTime(true))
    .annotation(marks())
    .variables([dataSource("loki", "Loki"), ...variables]);
  panels.forEach((panel, index) => {
    panel.id(index + 1);
    builder.withPanel(panel);
  });
  return builder;
}
