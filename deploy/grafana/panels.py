"""What the dashboards have in common. A panel's queries are given by their legends."""

from copy import deepcopy
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models.common import (
    BigValueGraphMode,
    DataSourceRef,
    TooltipDisplayMode,
    VisibilityMode,
)
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    Threshold,
    ThresholdsMode,
    VariableOption,
    VariableRefresh,
    VariableSort,
)

JOB = '{job="$job"}'
_SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")


def _choice(name: str, label: str, series: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(label)
        .datasource(_SOURCE)
        .query(f"label_values({series}, {name})")
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.ALPHABETICAL_ASC)
    )


def board(
    name: str,
    figures: list[stat.Panel],
    sections: dict[str, list[timeseries.Panel]],
    several_streams: bool,
) -> dashboard.Dashboard:
    # "(other)", the sum of the streams without series of their own, has a size but no k.
    listed_by = "kcenter_stored_points" if several_streams else "kcenter_k"
    streams = _choice("stream", "Stream", listed_by + JOB)
    if several_streams:
        everything = VariableOption(text="All", value="$__all")
        streams.multi(True).include_all(True).all_value(".*").current(everything)
    others = dashboard.DashboardLink("kcenter").type(DashboardLinkType.DASHBOARDS)
    result = (
        dashboard.Dashboard(f"kcenter {name}")
        .uid(f"kcenter-{name}")
        .tags(["kcenter"])
        .link(others.tags(["kcenter"]).keep_time(True))
        .time("now-15m", "now")
        .refresh("5s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data").type("prometheus"))
        .with_variable(_choice("job", "Service", "kcenter_memory_budget_bytes"))
        .with_variable(streams)
    )
    for number in figures:
        result.with_panel(deepcopy(number))  # placing a panel changes it
    for title, graphs in sections.items():
        result.with_row(dashboard.Row(title))
        for panel in graphs:
            result.with_panel(deepcopy(panel))
    return result


def _targets(queries: dict[str, str], instant: bool) -> list[Builder[Dataquery]]:
    targets: list[Builder[Dataquery]] = []
    for letter, (legend, expression) in zip(ascii_uppercase, queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        targets.append(query.instant() if instant else query.range())
    return targets


def graph(
    title: str, unit: str, reading: str, queries: dict[str, str], span: int = 8
) -> timeseries.Panel:
    return (
        timeseries.Panel()
        .title(title)
        .description(reading)
        .unit(unit)
        .datasource(_SOURCE)
        .targets(_targets(queries, instant=False))
        .span(span)
        .height(8)
        .min(0)
        .show_points(VisibilityMode.AUTO)
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI))
    )


def figure(title: str, unit: str, reading: str, query: str, bad_from: int = 0) -> stat.Panel:
    """The present value. With `bad_from` it is green below that and red from there on."""
    steps = [Threshold(color="green" if bad_from else "text")]
    if bad_from:
        steps.append(Threshold(value=bad_from, color="red"))
    return (
        stat.Panel()
        .title(title)
        .description(reading)
        .unit(unit)
        .datasource(_SOURCE)
        .targets(_targets({title: query}, instant=True))
        .span(6)
        .height(4)
        .graph_mode(BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps))
    )


def rate(counter: str, by: str = "") -> str:
    return f"sum{f' by ({by}) ' if by else ''}(rate({counter}[$__rate_interval]))"


def quantiles(histogram: str, selector: str) -> dict[str, str]:
    buckets = rate(f"{histogram}_bucket{selector}", by="le")
    return {
        "median": f"histogram_quantile(0.5, {buckets})",
        "99th percentile": f"histogram_quantile(0.99, {buckets})",
    }
